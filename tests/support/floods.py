"""The ways in which a device can make the proxy hold memory. Each leaves its connections open and unread."""

import gzip
import random
import resource
import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from urllib.parse import urlsplit

import brotli
from h2.settings import SettingCodes
from hpack import Encoder
from hyperframe.frame import ContinuationFrame, DataFrame, HeadersFrame

from hearthgate.content.codings import zstd
from hearthgate.http.http2_session import MAX_STREAMS
from tests.support.box import eventually
from tests.support.client import Client
from tests.support.http2 import Http2Client
from tests.support.nginx import free_port, nginx
from tests.support.pictures import PHOTO
from tests.support.sockets import BINARY, frame

MB = 2**20
LINE = b"<p>An ordinary line of an ordinary page, which goes on and on.</p>\n"
SCRIPT = b"console.log('an ordinary script');\n" * 3000
LOCATIONS = """root {folder}; listen 127.0.0.1:{port} ssl backlog=1024;
location ~ \\.br$ {{ add_header Content-Encoding br; }}
location ~ \\.zst$ {{ add_header Content-Encoding zstd; }}
location ~ \\.gz$ {{ add_header Content-Encoding gzip; }}"""


@cache
def files():
    text = LINE * (40 * MB // len(LINE))
    archive = b"PK\x03\x04" + random.Random(1).randbytes(MB)
    return {
        "text.br": brotli.compress(text, quality=2, lgwin=24),
        "text.zst": zstd.compress(text, options={zstd.CompressionParameter.window_log: 25}),
        "text.gz": gzip.compress(text, 1),
        "urls.gz": gzip.compress(b'"data:;base64,"' * 500_000, 1),
        "script.br": brotli.compress(SCRIPT, quality=2),
        "small.zip": archive[: MB // 4],
        "large.zip": archive * 30,
        "photo.jpg": PHOTO,
        "large.jpg": PHOTO + bytes(20 * MB),
    }


@contextmanager
def site(folder, certificate):
    """Serve `files`, and yield the site's addresses: one that speaks only HTTP/1.1, and one with HTTP/2."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    for name, data in files().items():
        (folder / name).write_bytes(data)
    port = free_port()
    with nginx(folder, certificate, LOCATIONS.format(folder=folder, port=port)) as base:
        yield f"https://localhost:{port}", base


class NarrowClient(Client):
    """A device with small socket buffers, so that what it leaves unread stays in the proxy."""

    def socket(self):
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        sock.settimeout(self.timeout)
        sock.bind((self.address, 0))
        sock.connect(("127.0.0.1", self.box.port))
        return sock


class Flood(ExitStack):
    """One misbehaving device. The proxy may close any of its connections at any time."""

    def __init__(self, box, base, origin, *more_roots):
        super().__init__()
        self.client = NarrowClient(box, *more_roots)
        self._base = base
        self._origin = origin
        self._over = threading.Event()
        self.callback(self._over.set)

    def downloads(self, name, count):
        request = f"GET /{name} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        self._send_on_each(count, request)

    def streams(self, name, count, *fields, window=None):
        starts = range(0, count, MAX_STREAMS)
        for start, http2 in zip(starts, self._open(len(starts), self._http2), strict=False):
            with suppress(OSError):
                if window:
                    http2.h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: window})
                for _ in range(min(MAX_STREAMS, count - start)):
                    http2.request(f"{self._base}/{name}", *fields)

    def tunnels(self, count):
        self.client.get(f"{self._base}/photo.jpg")
        self.client.set("--mode", "names-only")
        self.downloads("large.zip", count)

    def websockets(self, count):
        def chatter(handler):
            handler.head({"Connection": "Upgrade", "Upgrade": "websocket"}, 101)
            self._write_until_stalled(handler, frame(BINARY, bytes(2**16)))

        self._ask_origin(chatter, count, "Connection: Upgrade\r\nUpgrade: websocket\r\n")

    def interim_responses(self, count):
        hints = b"HTTP/1.1 103 Early Hints\r\nLink: %s\r\n\r\n" % (b"a" * 60_000)
        self._ask_origin(lambda handler: self._write_until_stalled(handler, hints, 200 * MB), count)

    def uploads(self, count):
        url = self._origin.script(lambda _: self._over.wait(60))
        head = f"PUT {url} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {2**30}\r\n\r\n".encode()
        sockets = [self.enter_context(self.client.socket()) for _ in range(count)]
        for sock in sockets:
            sock.sendall(head)
            sock.setblocking(False)
        data = bytes(MB)
        for _ in range(8):
            for sock in sockets:
                with suppress(OSError):
                    sock.send(data)

    def unfinished_heads(self, count):
        field = b"X-Long: %s\r\n" % (b"a" * 60_000)
        self._send_on_each(count, b"GET / HTTP/1.1\r\n" + field * 4)

    def pipelined_requests(self, count):
        self._send_on_each(count, b"GET /large.zip HTTP/1.1\r\nHost: localhost\r\n\r\n" * 5000)

    def unfinished_header_blocks(self, count):
        block = HeadersFrame(1, b"").serialize() + ContinuationFrame(1, bytes(2**14)).serialize() * 30
        self._send_frames_on_each(count, block)

    def raw_streams(self, connections, *fields):
        """Fill each connection with requests in one write, which the client library is too slow for."""
        start = [
            (":method", "GET"),
            (":scheme", "https"),
            (":authority", "localhost"),
            (":path", "/large.zip"),
        ]
        encoder = Encoder()
        first, later = (encoder.encode([*start, *fields]) for _ in range(2))
        frames = b"".join(
            HeadersFrame(2 * n + 1, later if n else first, flags=["END_HEADERS", "END_STREAM"]).serialize()
            for n in range(MAX_STREAMS)
        )
        self._send_frames_on_each(connections, frames)

    def _http1(self):
        return self.enter_context(self.client.secure(self._base))

    def _http2(self):
        http2 = Http2Client(self.client, self._base)
        self.enter_context(http2.sock)
        return http2

    @staticmethod
    def _open(count, connect):
        opened = []
        for _ in range(count):
            with suppress(OSError):
                opened.append(connect())
        assert opened
        return opened

    def _send_on_each(self, count, data):
        for sock in self._open(count, self._http1):
            with suppress(OSError):
                sock.sendall(data)

    def _send_frames_on_each(self, count, frames):
        for http2 in self._open(count, self._http2):
            with suppress(OSError):
                http2.flush()
                http2.sock.sendall(frames)

    def _ask_origin(self, respond, count, fields=""):
        url = self._origin.script(respond)
        request = f"GET {url} HTTP/1.1\r\nHost: {urlsplit(url).netloc}\r\n{fields}\r\n".encode()
        for _ in range(count):
            self.enter_context(self.client.socket()).sendall(request)

    @staticmethod
    def _write_until_stalled(handler, data, most=20 * MB):
        handler.close_connection = True
        for _ in range(most // len(data)):
            handler.wfile.write(data)


FLOODS = {
    "32 brotli texts": lambda flood: flood.downloads("text.br", 32),
    "32 zstd texts": lambda flood: flood.downloads("text.zst", 32),
    "400 gzip texts": lambda flood: flood.streams("text.gz", 400),
    "270 ZIPs": lambda flood: flood.downloads("large.zip", 270),
    "600 HTTP/2 streams": lambda flood: flood.streams("large.zip", 600),
    "600 HTTP/2 streams, wide open": lambda flood: flood.streams("large.zip", 600, window=2**30),
    "25,600 HTTP/2 streams": lambda flood: flood.raw_streams(200),
    "HTTP/2 header bombs": lambda flood: flood.raw_streams(16, *[("x-long", "a" * 3900)] * 60),
    "800 unfinished header blocks": lambda flood: flood.unfinished_header_blocks(800),
    "1,000 unfinished heads": lambda flood: flood.unfinished_heads(1000),
    "100 deep pipelines": lambda flood: flood.pipelined_requests(100),
    "40 large pictures": lambda flood: flood.downloads("large.jpg", 40),
    "6 texts of tiny data URLs": lambda flood: flood.streams("urls.gz", 6),
    "400 tunnels": lambda flood: flood.tunnels(400),
    "400 WebSockets": lambda flood: flood.websockets(400),
    "400 uploads": lambda flood: flood.uploads(400),
    "endless 103s": lambda flood: flood.interim_responses(4),
}
# These run against nginx over HTTP/2 as well, where a window takes the place of each connection's buffers.
HTTP2_ORIGIN_FLOODS = ("270 ZIPs", "600 HTTP/2 streams, wide open", "40 large pictures")

_BOMB = [("x-long", "a" * 3900)] * 60  # HPACK packs each repeat into one byte.


def _repeat_head(call, status, times):
    """Send a head whose fields are already in the HPACK table, which the library would be slow to encode."""
    encoder = call.peer.h2.encoder
    block = encoder.encode([(":status", status), _BOMB[0]])
    block += encoder.encode(_BOMB[:1]) * (len(_BOMB) - 1)
    call.peer.writer.write(HeadersFrame(call.id, block, flags=["END_HEADERS"]).serialize())
    block = encoder.encode([(":status", status), *_BOMB])
    call.peer.writer.write(HeadersFrame(call.id, block, flags=["END_HEADERS"]).serialize() * (times - 1))


def _fill_window_bytewise(call):
    call.head()
    call.peer.writer.write(DataFrame(call.id, b"\1", flags=["PADDED"]).serialize() * 2000)


HTTP2_ORIGIN_SCRIPTS = {
    "header bombs": (1000, lambda call: _repeat_head(call, "200", 1)),
    "interim header bombs": (128, lambda call: _repeat_head(call, "103", 20)),
    "one-byte frames": (64, _fill_window_bytewise),
}
"""What an HTTP/2 origin can send unasked, and on how many streams."""


def settle(box):
    """Wait until the proxy's peak memory has stopped growing."""

    def has_settled():
        before = box.peak_bytes()
        time.sleep(0.4)
        return box.peak_bytes() - before < MB

    eventually(has_settled, 60)
