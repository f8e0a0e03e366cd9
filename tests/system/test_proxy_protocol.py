import asyncio
import socket
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.policy.domains import canonical_ip
from hearthgate.system.proxy_protocol import (
    MAX_LINE_BYTES,
    ProxyHeader,
    ProxyHeaderError,
    parse_proxy_header,
    read_proxy_header,
)
from tests.support.network import Network, needs_namespaces

LINE = b"PROXY TCP4 192.168.1.20 127.0.0.1 0 80\r\n"
HEADER = ProxyHeader(("192.168.1.20", 0), ("127.0.0.1", 80))
LONGEST = ("ffff:" * 7 + "ffff", 65535)

endpoints = st.tuples(st.ip_addresses().map(str).map(canonical_ip), st.integers(0, 65535))
headers = st.builds(ProxyHeader, endpoints, endpoints)


@pytest.fixture
def connection():
    with socket.create_server(("127.0.0.1", 0)) as server:
        sender = socket.create_connection(server.getsockname())
        receiver, _ = server.accept()
    with sender, receiver:
        sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        receiver.setblocking(False)
        yield sender, receiver


@pytest.mark.parametrize(
    ("header", "line"),
    [
        (HEADER, LINE),
        (ProxyHeader(("fd00::2", 1), ("::1", 2)), b"PROXY TCP6 fd00::2 ::1 1 2\r\n"),
        (ProxyHeader(("fd00::2", 1), ("127.0.0.1", 2)), b"PROXY TCP6 fd00::2 ::ffff:127.0.0.1 1 2\r\n"),
        (ProxyHeader(("10.0.0.2", 1), ("::1", 2)), b"PROXY TCP6 ::ffff:10.0.0.2 ::1 1 2\r\n"),
    ],
)
def test_each_mix_of_families_has_its_line(header, line):
    assert header.encode() == line
    assert parse_proxy_header(line) == header


@given(headers | st.just(ProxyHeader(LONGEST, LONGEST)))
def test_what_is_written_is_read_back(header):
    assert parse_proxy_header(header.encode()) == header


@given(headers, st.integers(0, MAX_LINE_BYTES), st.integers(0, 2), st.binary(max_size=2))
def test_a_damaged_line_is_refused_or_gives_canonical_endpoints(header, position, removed, inserted):
    line = header.encode()
    with suppress(ProxyHeaderError):
        for address, port in parse_proxy_header(line[:position] + inserted + line[position + removed :]):
            assert address == canonical_ip(address)
            assert 0 <= port <= 65535


@given(headers)
def test_no_part_of_a_line_is_a_header(header):
    line = header.encode()
    for length in range(len(line)):
        with pytest.raises(ProxyHeaderError):
            parse_proxy_header(line[:length])


@pytest.mark.parametrize(
    "line",
    [
        b"PROXY UNKNOWN\r\n",
        LINE.lower(),
        LINE + b"\n",
        LINE.replace(b"\r", b""),
        LINE.replace(b"TCP4 ", b"TCP4  "),
        LINE.replace(b"TCP4", b"TCP6"),
        LINE.replace(b"127.0.0.1", b"::1"),
        LINE.replace(b".20", b".020"),
        LINE.replace(b" 80", b" 080"),
        LINE.replace(b" 80", b" 65536"),
        LINE.replace(b" 80", b" 80 more"),
        b"PROXY TCP6 fe80::1%1 ::1 1 2\r\n",
        b"PROXY TCP6 %s %s 65535 65535\r\n" % ((b"ffff:" * 6 + b"255.255.255.255",) * 2),
    ],
)
def test_the_parser_is_strict(line):
    with pytest.raises(ProxyHeaderError):
        parse_proxy_header(line)


@pytest.mark.parametrize("split", [1, 6, len(LINE) - 1, len(LINE)])
@pytest.mark.parametrize(("start", "header"), [(LINE, HEADER), (b"", None)])
async def test_only_the_header_is_consumed_however_it_arrives(connection, start, header, split):
    sender, receiver = connection
    request = b"PROPFIND / HTTP/1.1\r\nHost: localhost\r\n\r\n"
    sender.sendall((start + request)[:split])
    reading = asyncio.create_task(read_proxy_header(receiver))
    for _ in range(5):  # The reader gets to see the first part alone.
        await asyncio.sleep(0)
    sender.sendall((start + request)[split:])
    sender.close()
    assert await reading == header
    receiver.setblocking(True)
    assert receiver.recv(1000, socket.MSG_WAITALL) == request


@pytest.mark.parametrize(("data", "error"), [(LINE[:-1], EOFError), (b"PROXY " * 20, ProxyHeaderError)])
async def test_a_line_without_an_end_is_not_waited_for(connection, data, error):
    sender, receiver = connection
    sender.sendall(data)
    sender.close()
    with pytest.raises(error):
        await read_proxy_header(receiver)


def test_the_admin_site_hangs_up_on_a_broken_header(box):
    with socket.create_connection(("127.0.0.1", box.ports["admin"])) as sock:
        sock.sendall(b"PROXY UNKNOWN\r\n")
        assert sock.recv(100) == b""


@needs_namespaces
def test_the_admin_site_takes_a_header_only_from_the_box(new_box):
    with Network() as network:
        device, gateway = network.device_and_gateway()
        box = network.enter_context(new_box("--listen", "::", prefix=gateway.prefix))

        def status(host):
            url = f"http://192.168.77.1:{box.ports['admin']}/setup"
            return host.run("curl", "-si", "--haproxy-protocol", url, text=True).stdout.split()[1]

        assert (status(gateway), status(device)) == ("200", "400")
