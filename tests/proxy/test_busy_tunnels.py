"""The policy still ends a tunnel whose bytes the kernel is moving."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from tests.support.box import eventually
from tests.support.budgets import use_time
from tests.support.client import Client
from tests.support.patched import WITH_OLD_HEADERS, patched

PIECE = bytes(2**17)
MAX_PIECES = 5000


@contextmanager
def streaming(client, pieces=MAX_PIECES):
    """Yield a future of how many pieces the device receives."""

    def send():
        with server.accept()[0] as sock, suppress(OSError):
            sock.recv(1)
            for _ in range(pieces):
                sock.sendall(PIECE)
                threading.Event().wait(0.01)

    def receive():
        with client.tunnel(f"localhost:{server.getsockname()[1]}") as sock:
            sock.sendall(b"\xff")
            return sum(map(len, iter(lambda: sock.recv(2**20), b""))) / len(PIECE)

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(30)
        pool.submit(send)
        yield pool.submit(receive)


def use_up_the_budget(box, name):
    box.run("profile", "budget", name, "1h")
    use_time(box.state, name, 60)


def start_bedtime(box, name):
    for hours in ("0:00-12:00", "12:00-0:00"):
        box.run("profile", "schedule", name, "bedtime", hours)


@pytest.mark.parametrize(
    "change",
    [
        lambda box, name: box.run("pause", name),
        lambda box, name: box.run("rule", "add", "block", "localhost", "--profile", name),
        start_bedtime,
        use_up_the_budget,
    ],
    ids=["a pause", "a rule", "bedtime", "a budget"],
)
def test_a_busy_tunnel_is_cut(box, client, change):
    name = client.join("teen")
    before = box.tunnel_pipes()
    with streaming(client) as received:
        eventually(lambda: box.tunnel_pipes() - before, 30)
        change(box, name)
        assert received.result() < MAX_PIECES
    eventually(lambda: box.tunnel_pipes() <= before)


def test_a_python_without_splice_or_newer_socket_options_copies(new_box):
    with new_box(prefix=patched(WITH_OLD_HEADERS)) as box, streaming(Client(box), 20) as received:
        assert received.result() == 20
