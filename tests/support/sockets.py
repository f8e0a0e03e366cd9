"""A WebSocket server whose every byte a test chooses, and the `websockets` library as the device."""

import base64
import hashlib
import struct
import zlib
from urllib.parse import urlsplit

from websockets.sync.client import connect

from tests.support.client import TIMEOUT
from tests.support.pictures import image

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
COMPRESSED = 0x40
DEFLATE = {"Sec-WebSocket-Extensions": "permessage-deflate"}


def frame(opcode, payload=b"", final=True):
    first, size = opcode | final << 7, len(payload)
    if size < 126:
        return bytes([first, size]) + payload
    if size < 2**16:
        return struct.pack("!BBH", first, 126, size) + payload
    return struct.pack("!BBQ", first, 127, size) + payload


def framed(message, deflater=None, fragment_bytes=None, between=b""):
    """The frames of a message, which is text if it is a `str`."""
    opcode, payload = (TEXT, message.encode()) if isinstance(message, str) else (BINARY, message)
    if deflater:
        opcode |= COMPRESSED
        payload = (deflater.compress(payload) + deflater.flush(zlib.Z_SYNC_FLUSH))[:-4]
    step = fragment_bytes or len(payload) or 1
    return between.join(
        frame(CONTINUATION if start else opcode, payload[start : start + step], start + step >= len(payload))
        for start in range(0, len(payload) or 1, step)
    )


def new_deflater():
    return zlib.compressobj(1, wbits=-15)


def switching(handler, headers=None):
    """The bytes of a 101 that answers this request."""
    key = handler.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
    fields = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": accept}
    lines = "".join(f"{name}: {value}\r\n" for name, value in (fields | (headers or {})).items())
    handler.close_connection = True
    return f"HTTP/1.1 101 Switching Protocols\r\n{lines}\r\n".encode()


def receive(handler):
    """The opcode and the payload of the device's next frame, which must be short."""
    head = handler.rfile.read(6)
    if not head:
        return CLOSE, b""
    masked = handler.rfile.read(head[1] & 127)
    return head[0] & 15, bytes(byte ^ head[2 + index % 4] for index, byte in enumerate(masked))


def sending(origin, first, *on_request, headers=None):
    """A server that sends `first` in one write with its 101, and each of the rest when it gets a message."""

    def respond(handler):
        handler.wfile.write(switching(handler, headers) + first)
        replies = iter(on_request)
        while (opcode := receive(handler)[0]) != CLOSE:
            if opcode == TEXT:
                handler.wfile.write(next(replies))
        handler.wfile.write(frame(CLOSE))

    return origin.script(respond)


def open_socket(client, url, **options):
    parts = urlsplit(url)
    return connect(
        url.replace("http", "ws", 1),
        sock=client.tunnel(parts.netloc),
        ssl=client.context if parts.scheme == "https" else None,
        **{"max_size": None, "open_timeout": TIMEOUT, "ping_interval": None} | options,
    )


def received(client, url, count):
    with open_socket(client, url) as socket:
        return [socket.recv(TIMEOUT) for _ in range(count)]


def is_raster_placeholder(picture):
    """A card's corner is busy. A placeholder's is its background, give or take a JPEG's rounding."""
    corner = image(picture).getpixel((0, 0))
    return all(abs(level - wanted) < 4 for level, wanted in zip(corner, (232, 235, 240), strict=True))


def picture_in(url):
    return base64.b64decode(url.partition(",")[2])
