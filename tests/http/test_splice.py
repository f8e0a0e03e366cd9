"""A tunnel that the kernel moves, between real sockets and on the event loop that the box uses."""

import asyncio
import errno
import fcntl
import os
import random
import socket
import struct
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import uvloop

from hearthgate.http import budget as budgets
from hearthgate.http import splice
from hearthgate.http.budget import MB, Holder, Limits, MemoryBudget, StallKind
from hearthgate.http.relay import relay
from hearthgate.http.stream import Stream
from hearthgate.system.sockets import tune_connection

DATA = random.Random(1).randbytes(8 * MB)
LIMITS = Limits(total=16 * MB, share=8 * MB, overdraft=MB, holder=9 * MB, queue=8 * MB)
PIPES = splice._Pipe.all_open


@pytest.fixture
def spliced(monkeypatch):
    """The size of each piece that has gone into a pipe or out of one."""
    sizes, call = [], os.splice

    def counting(*arguments):
        sizes.append(call(*arguments))
        return sizes[-1]

    monkeypatch.setattr(os, "splice", counting)
    # Other work on the machine must not decide whether a tunnel counts as busy.
    monkeypatch.setattr(splice, "BUSY_SECONDS", 0.5)
    return sizes


def run(scenario):
    uvloop.run(asyncio.wait_for(scenario(), 30))


def open_files():
    links = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            links.add(descriptor.readlink().name)
    return links


async def until(check):
    while not check():
        await asyncio.sleep(0.01)


@asynccontextmanager
async def tunnel():
    """Whatever happens to it, a tunnel must leave no charge, pipe or descriptor behind."""
    budget = MemoryBudget(LIMITS)
    account, ends, streams, sockets = budget.account(1), [], [], set()
    with socket.create_server(("127.0.0.1", 0)) as server:
        for _ in range(2):
            ends.append(socket.create_connection(server.getsockname()))
            ends[-1].setblocking(False)
            near = server.accept()[0]
            sockets.add(f"socket:[{os.fstat(near.fileno()).st_ino}]")
            tune_connection(near)
            streams.append(Stream(account))
            await streams[-1].open(near)
    task = asyncio.create_task(relay(*streams, splice.tunnel_bytes, splice.tunnel_bytes))
    with ends[0] as device, ends[1] as origin:
        yield SimpleNamespace(device=device, origin=origin, streams=streams, task=task, account=account)
    task.cancel()
    await until(lambda: not (budget.used or PIPES or sockets & open_files()))


async def send(sock, data=DATA):
    await asyncio.get_running_loop().sock_sendall(sock, data)


async def receive(sock, size=None, piece=2**18, pause=0):
    """Read this much, or to the end."""
    received = bytearray()
    while len(received) != size and (data := await asyncio.get_running_loop().sock_recv(sock, piece)):
        received += data
        await asyncio.sleep(pause)
    return received


async def cross(sender, receiver, **options):
    _, received = await asyncio.gather(send(sender), receive(receiver, len(DATA), **options))
    assert received == DATA


async def cross_until_spliced(ends):
    while not PIPES:
        await cross(ends.origin, ends.device)


@pytest.mark.parametrize("reading", [{}, {"piece": 50_001, "pause": 0.001}])
def test_bytes_cross_both_ways_whole_and_counted_and_a_half_close_passes(spliced, reading):
    async def scenario():
        async with tunnel() as ends:
            await asyncio.gather(cross(ends.origin, ends.device, **reading), cross(ends.device, ends.origin))
            ends.device.shutdown(socket.SHUT_WR)
            assert await receive(ends.origin) == b""
            await cross(ends.origin, ends.device, **reading)
            ends.origin.shutdown(socket.SHUT_WR)
            assert await receive(ends.device) == b""
            await ends.task
            assert [stream.sent_bytes for stream in ends.streams] == [2 * len(DATA), len(DATA)]

    run(scenario)
    assert sum(spliced) > len(DATA) and max(spliced) <= splice.PIPE_BYTES


def test_a_pipe_is_charged_and_is_closed_at_a_lull(spliced):
    async def scenario():
        async with tunnel() as ends:
            idle = ends.account.traffic.used
            await cross_until_spliced(ends)
            assert ends.account.traffic.used >= idle + splice.PIPE_BYTES
            await until(lambda: not PIPES and ends.account.traffic.used == idle)
            await cross(ends.origin, ends.device)

    run(scenario)


def test_a_chat_is_never_spliced(spliced):
    async def scenario():
        async with tunnel() as ends:
            for _ in range(100):
                await send(ends.origin, b"hello")
                assert await receive(ends.device, 5) == b"hello"

    run(scenario)
    assert not spliced


def test_a_reader_that_stalls_holds_no_pipe_and_loses_nothing(spliced):
    async def scenario():
        async with tunnel() as ends:
            await cross_until_spliced(ends)
            sending = asyncio.create_task(send(ends.origin, DATA * 8))
            await until(lambda: ends.streams[0].is_blocked and not PIPES)
            assert ends.streams[0].stall().kind is StallKind.UNREAD
            assert await receive(ends.device, 8 * len(DATA)) == DATA * 8
            await sending

    run(scenario)


def test_a_stalled_tunnel_is_shed_to_make_room(spliced, monkeypatch):
    monkeypatch.setitem(budgets.PATIENCE_SECONDS, StallKind.UNREAD, 0.1)

    async def scenario():
        async with tunnel() as ends:
            await cross_until_spliced(ends)
            sending = asyncio.create_task(send(ends.origin, DATA * 8))
            await until(lambda: ends.streams[0].is_blocked and not PIPES)
            lease = Holder(ends.account, lambda: None).traffic()
            await lease.resize(LIMITS.share + LIMITS.overdraft)
            await until(lambda: ends.streams[0].holder.is_shed)
            with pytest.raises(ConnectionError):
                await sending
            lease.release()

    run(scenario)


@pytest.mark.parametrize("side", [0, 1])
def test_shedding_either_stream_ends_a_tunnel_that_moves(spliced, side):
    async def scenario():
        async with tunnel() as ends:
            await cross_until_spliced(ends)
            ends.streams[side].holder.shed()
            await ends.task
            assert [await receive(ends.device), await receive(ends.origin)] == [b"", b""]

    run(scenario)


@pytest.mark.parametrize(("resets", "other"), [("device", "origin"), ("origin", "device")])
def test_a_reset_ends_both_sides(spliced, resets, other):
    async def scenario():
        async with tunnel() as ends:
            await cross_until_spliced(ends)
            getattr(ends, resets).setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            getattr(ends, resets).close()
            await ends.task
            with suppress(ConnectionResetError):
                assert await receive(getattr(ends, other)) == b""

    run(scenario)


def test_urgent_data_does_not_stop_a_tunnel(spliced):
    async def scenario():
        async with tunnel() as ends:
            await cross_until_spliced(ends)
            ends.origin.send(b"!", socket.MSG_OOB)
            await cross(ends.origin, ends.device)

    run(scenario)


@pytest.mark.parametrize("lack", ["pipes", "pipe memory", "budget"])
def test_without_room_for_a_pipe_a_tunnel_is_copied(spliced, monkeypatch, lack):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "as past pipe-user-pages-soft")

    if lack == "pipes":
        monkeypatch.setattr(splice, "MAX_PIPES", 0)
    if lack == "pipe memory":
        monkeypatch.setattr(fcntl, "fcntl", refuse)

    async def scenario():
        async with tunnel() as ends:
            lease = Holder(ends.account, lambda: None).traffic(5 * MB if lack == "budget" else 0)
            await cross(ends.origin, ends.device)
            lease.release()

    run(scenario)
    assert not spliced
