"""What a tunnel and a new TLS connection cost, beside the proxy's own copying relay and mitmproxy."""

import itertools
import os
import platform
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlsplit

from tests.benchmarks.lab import cpu_seconds, fetch_all, medians
from tests.benchmarks.traffic import SMALL_PAGE, large_file
from tests.support.box import Box
from tests.support.client import Client, read_reply
from tests.support.nginx import free_port, nginx
from tests.support.patched import AS_A_PI_4, WITHOUT_SPLICE, patched

CONNECTIONS = 60
ROUNDS = 3
PACKET_BYTES = 1448
# OpenSSL leaves AES-NI, carry-less multiplication and their vector forms unused, as if they were missing.
MASKED_AES = {"OPENSSL_ia32cap": "~0x200000200000000:~0x60000000000"}


def start_box(lab, *options, **keywords):
    state = lab.new_folder() / "state"
    return lab.enter_context(Box(state, "--upstream-ca", lab.root, "--workers", 1, *options, **keywords))


def download(proxy, client, url, files, count):
    """The CPU seconds a gigabyte through `count` tunnels at once."""
    parts = urlsplit(url)
    request = f"GET {parts.path} HTTP/1.1\r\nHost: localhost\r\n".encode()
    requests = (request + b"\r\n") * (files - 1) + request + b"Connection: close\r\n\r\n"

    def fetch(_):
        buffer = bytearray(2**20)
        with client.secure(url) if parts.scheme == "https" else client.tunnel(parts.netloc) as sock:
            sock.sendall(requests)
            return sum(iter(partial(sock.recv_into, buffer), 0))

    before = cpu_seconds(proxy.process)
    with ThreadPoolExecutor(count) as pool:
        size = sum(pool.map(fetch, range(count)))
    return (cpu_seconds(proxy.process) - before) / size * 1e9


def watch(proxy, client, bits_a_second):
    """The CPU seconds a gigabyte of a stream whose packets come at a line's pace, as they reach a home."""
    packet = bytes(PACKET_BYTES)
    count = bits_a_second // 8 // PACKET_BYTES

    def send(server):
        with server.accept()[0] as sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sock.recv(1)
            start = time.monotonic()
            for number in range(count):
                if (early := start + number / count - time.monotonic()) > 0:
                    time.sleep(early)
                sock.sendall(packet)

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        pool.submit(send, server)
        before = cpu_seconds(proxy.process)
        with client.tunnel(f"127.0.0.1:{server.getsockname()[1]}") as sock:
            sock.sendall(b"?")
            size = sum(iter(partial(sock.recv_into, bytearray(2**20)), 0))
    assert size == count * PACKET_BYTES
    return (cpu_seconds(proxy.process) - before) / size * 1e9


def tunnels(lab):
    folder, port = lab.new_folder(), free_port()
    (folder / "large").write_bytes(large_file())
    base = lab.nginx(f"listen 127.0.0.1:{port}; root {folder};")
    boxes = start_box(lab), start_box(lab, prefix=patched(WITHOUT_SPLICE))
    proxies = *boxes, lab.mitmproxy(None, "--ignore-hosts", ".*")
    clients = [Client(proxy, lab.root) for proxy in proxies]
    for client in clients[:2]:
        client.set("--mode", "unfiltered")
    for name, url, files, count in (
        ("one TLS download", f"{base}/large", 8, 1),
        ("eight TLS downloads", f"{base}/large", 1, 8),
        ("one download without TLS", f"http://localhost:{port}/large", 8, 1),
    ):
        jobs = (partial(download, *pair, url, files, count) for pair in zip(proxies, clients, strict=True))
        spliced, copied, peer = medians(*jobs, rounds=ROUNDS)
        lab.figure(f"CPU s a gigabyte in a tunnel, {name}, beside copying", spliced, copied)
        lab.figure("The same, beside mitmproxy", spliced, peer)
    for megabits in (25, 100, 500):
        jobs = (partial(watch, *pair, megabits * 10**6) for pair in zip(boxes, clients, strict=False))
        name = f"CPU s a gigabyte in a tunnel, at {megabits} Mbit/s, beside copying"
        lab.figure(name, *medians(*jobs, rounds=ROUNDS))


def visit(proxy, client, port, hosts, sessions):
    """The CPU ms for each connection that fetches one page. As a browser does, it offers its last session."""
    hosts = list(itertools.islice(hosts, CONNECTIONS))
    client.context.set_ecdh_curve("X25519")  # Browsers send a key for it, whatever this system's default.
    before = cpu_seconds(proxy.process)
    for host in hosts:
        # As under the firewall's redirect, the address is dialled and the hello names the host.
        tunnel = client.tunnel(f"127.0.0.1:{port}")
        tunnel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with client.context.wrap_socket(tunnel, server_hostname=host, session=sessions.get(host)) as sock:
            sock.sendall(f"GET / HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode())
            assert read_reply(sock).status == 200
            sessions[host] = sock.session
    return 1000 * (cpu_seconds(proxy.process) - before) / len(hosts)


class Forgetful(dict):
    """The sessions of a client that keeps none."""

    def __setitem__(self, host, session):
        pass


def new_connections(lab):
    folder = lab.new_folder()
    (folder / "index.html").write_bytes(SMALL_PAGE)
    certificate = lab.ca.create_child_ca().issue_cert("*.site.test", "127.0.0.1")
    # The origin ends each connection, so each of the device's takes a handshake on both sides.
    settings = f"root {folder}; keepalive_requests 1;"
    port = urlsplit(lab.enter_context(nginx(lab.new_folder(), certificate, settings))).port
    proxies = start_box(lab), lab.mitmproxy()
    for name, hosts, sessions in (
        ("first visit to a host", (f"host{number}.site.test" for number in itertools.count()), dict),
        ("repeat visit", itertools.repeat("www.site.test"), dict),
        ("repeat visit by a client that never resumes", itertools.repeat("app.site.test"), Forgetful),
    ):
        jobs = [partial(visit, proxy, Client(proxy), port, hosts, sessions()) for proxy in proxies]
        lab.figure(f"CPU ms, new connection, {name}, beside mitmproxy", *medians(*jobs, rounds=ROUNDS))


def without_aes(lab):
    urls = [lab.publish(large_file())] * 2
    environment = os.environ | MASKED_AES
    boxes = start_box(lab, prefix=patched(AS_A_PI_4), env=environment), start_box(lab, env=environment)
    costs = medians(*(partial(fetch_all, box, urls, connections=2) for box in boxes), rounds=ROUNDS)
    lab.figure("CPU s a gigabyte with AES instructions masked, ChaCha20 beside AES", *(20 * c for c in costs))


def run(lab):
    tunnels(lab)
    new_connections(lab)
    if platform.machine() == "x86_64":
        without_aes(lab)
