"""What filtering adds to a WebSocket's messages, beside the same proxy's plain relay and mitmproxy."""

import json
import random
import statistics
import time
from functools import partial

from tests.benchmarks.lab import cpu_seconds, medians
from tests.support.client import Client
from tests.support.origin import Origin
from tests.support.sockets import CLOSE, DEFLATE, TEXT, framed, new_deflater, receive, switching

REQUEST = bytes([0x80 | TEXT, 0x80, 0, 0, 0, 0])
KEY = "dGhlIHNhbXBsZSBub25jZQ=="


def json_of(size):
    chance = random.Random(1)
    rows = [{"id": chance.randrange(10**6), "data": "an ordinary update"} for _ in range(size // 44)]
    return json.dumps(rows)


# Each is a message, whether it is compressed, and how many are sent in a round.
CASES = {
    "90 B of JSON": (json_of(100), False, 2000),
    "90 B, binary": (random.Random(1).randbytes(90), False, 2000),
    "16 KB of JSON": (json_of(16_000), False, 1000),
    "16 KB of JSON, compressed": (json_of(16_000), True, 1000),
    "1 MB of JSON": (json_of(10**6), False, 100),
    "1 MB, binary": (random.Random(1).randbytes(10**6), False, 100),
}


def answering(message, deflates):
    def respond(handler):
        reply = framed(message, new_deflater() if deflates else None)
        upgrade = {"Upgrade": handler.headers["Upgrade"]}
        handler.wfile.write(switching(handler, upgrade | (DEFLATE if deflates else {})))
        while receive(handler)[0] != CLOSE:
            handler.wfile.write(reply)

    return respond


def skip_message(replies):
    is_final = False
    while not is_final:
        first, length = replies.read(2)
        replies.read(int.from_bytes(replies.read(2 if length == 126 else 8)) if length > 125 else length)
        is_final = first & 0x80


def converse(proxy, upgrade, url, count):
    """The microseconds of the median round trip, of the 99th percentile, and of the proxy's CPU for one."""
    _, _, authority, path = url.split("/")
    fields = f"Host: {authority}\r\nConnection: Upgrade\r\nUpgrade: {upgrade}\r\nSec-WebSocket-Key: {KEY}\r\n"
    fields += "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Extensions: permessage-deflate\r\n"
    with Client(proxy).secure(url) as sock, sock.makefile("rb") as replies:
        sock.sendall(f"GET /{path} HTTP/1.1\r\n{fields}\r\n".encode())
        while replies.readline().strip():
            pass
        before, times = cpu_seconds(proxy.process), []
        for _ in range(count):
            start = time.perf_counter()
            sock.sendall(REQUEST)
            skip_message(replies)
            times.append(1e6 * (time.perf_counter() - start))
        cpu = 1e6 * (cpu_seconds(proxy.process) - before) / count
    return statistics.median(times), statistics.quantiles(times, n=100)[-1], cpu


def run(lab):
    origin = lab.enter_context(Origin(lab.ca.issue_cert("localhost")))
    box, mitmproxy = lab.hearthgate(), lab.mitmproxy()
    # An upgrade to any other protocol is relayed unread, with the same TLS on both sides.
    routes = [(box, "websocket"), (box, "other"), (mitmproxy, "websocket")]
    for name, (message, deflates, count) in CASES.items():
        url = origin.script(answering(message, deflates))
        ours, relay, peer = medians(*(partial(converse, *route, url, count) for route in routes), rounds=3)
        for index, figure in enumerate(("Median us", "99th percentile us", "CPU us")):
            lab.figure(f"{figure}, {name}, beside the relay", ours[index], relay[index])
            lab.figure("The same, beside mitmproxy", ours[index], peer[index])
