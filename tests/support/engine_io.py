"""Writing and reading the bodies of engine.io's polls. A packet is text as `str`, or binary as `bytes`."""

import json
from base64 import b64decode, b64encode


def _as_text(packet, prefix):
    return packet if isinstance(packet, str) else prefix + b64encode(packet).decode()


def _from_text(text, prefix):
    return b64decode(text.removeprefix(prefix)) if text.startswith("b") else text


def write_4(packets):
    return "\x1e".join(_as_text(packet, "b") for packet in packets).encode()


def read_4(body):
    return [_from_text(text, "b") for text in body.decode().split("\x1e")]


def write_3(packets):
    texts = [_as_text(packet, "b4") for packet in packets]
    return "".join(f"{len(text.encode('utf-16-le')) // 2}:{text}" for text in texts).encode()


def read_3(body):
    rest, packets = body.decode(), []
    while rest:
        count, _, rest = rest.partition(":")
        text = rest.encode("utf-16-le")[: 2 * int(count)].decode("utf-16-le")
        packets.append(_from_text(text, "b4"))
        rest = rest[len(text) :]
    return packets


def write_3_binary(packets):
    body = b""
    for packet in packets:
        content = packet.encode() if isinstance(packet, str) else b"\x04" + packet
        body += bytes([isinstance(packet, bytes), *map(int, str(len(content))), 255]) + content
    return body


def read_3_binary(body):
    packets = []
    while body:
        prefix, _, body = body.partition(b"\xff")
        length = int("".join(map(str, prefix[1:])))
        packets.append(body[1:length] if prefix[0] else body[:length].decode())
        body = body[length:]
    return packets


def _jsonp(write, read):
    return (
        lambda packets: f"___eio[0]({json.dumps(write(packets).decode(), ensure_ascii=False)});".encode(),
        lambda body: read(json.loads(body.removeprefix(b"___eio[0](").removesuffix(b");")).encode()),
    )


FORMS = {
    "4": (write_4, read_4),
    "3": (write_3, read_3),
    "3 binary": (write_3_binary, read_3_binary),
    "4 JSONP": _jsonp(write_4, read_4),
    "3 JSONP": _jsonp(write_3, read_3),
}
