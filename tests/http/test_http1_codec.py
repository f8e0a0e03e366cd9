"""Responses are read as leniently as a browser reads them, and requests strictly. Each has one framing."""

import asyncio
import re
from typing import NamedTuple
from unittest.mock import Mock

import pytest
from aiohttp.http_parser import HttpRequestParserPy
from hypothesis import given, settings
from hypothesis import strategies as st

from hearthgate.http.budget import MemoryBudget
from hearthgate.http.http1_codec import RequestReader, ResponseReader
from hearthgate.http.messages import MAX_HEAD_BYTES, MAX_HEADERS, InvalidMessage, has_no_body
from hearthgate.http.stream import Stream

OK = b"HTTP/1.1 200 OK\r\n"
POST = b"POST / HTTP/1.1\r\nHost: x\r\n"
CHUNKED_HELLO = b"5\r\nhello\r\n0\r\n\r\n"
FRAGMENTS = [
    OK,
    b"HTTP/1.1 100 Continue\r\n\r\n",
    b"HTTP/1.1 ",
    b"\r\n",
    b"\r\n\r\n",
    b"\n",
    b"\r",
    b" ",
    b"\t",
    b":",
    b"5",
    b"junk",
    b"chunked",
    b"Content-Length",
    b"Transfer-Encoding",
    b"Content-Length: 5\r\n",
    b"Transfer-Encoding: chunked\r\n",
    b"Vary: *\r\n",
    CHUNKED_HELLO,
]


class Reading(NamedTuple):
    statuses: list[int]
    fields: list[tuple[str, str]]
    body: bytes


def ended_stream(pieces, port=8080):
    stream = Stream(MemoryBudget().account(1))
    stream.transport = Mock(get_extra_info=lambda _: ("127.0.0.1", port))
    for piece in filter(None, pieces):
        stream.data_received(piece)
    stream.connection_lost(None)
    return stream


async def whole(body):
    return body if isinstance(body, bytes) else b"".join([chunk async for chunk in body])


def read(*pieces, method="GET", port=8080):
    """Read a response that arrives in these pieces. Return None if it is refused or cut short."""

    async def read_all():
        reader = ResponseReader(ended_stream(pieces, port), method)
        statuses = []
        while True:
            head, body = await reader.next_message(None)
            statuses.append(head.status)
            if head.status >= 200 or head.status == 101:
                return Reading(statuses, list(head.headers.items()), await whole(body))

    try:
        return asyncio.run(read_all())
    except (InvalidMessage, EOFError):
        return None


def in_pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def check_reading(data, piece_size):
    """A response reads the same however it is split, and can be sent on with only one meaning."""
    reading = read(data)
    assert read(*in_pieces(data, piece_size)) == reading
    if reading is None:
        return
    assert not any(re.search(r"[\r\n\0]", name + value) for name, value in reading.fields)
    lengths = [value for name, value in reading.fields if name.lower() == "content-length"]
    if has_no_body("GET", reading.statuses[-1]):
        assert reading.body == b""
    else:
        assert lengths in ([], [str(len(reading.body))])


names = st.sampled_from(["Vary", "x-lower", "X-Content-Length", "Content-Length-Hint", "!#$%&'*+.^_`|~9"])
values = st.text("ab1:;, \t\xe9", max_size=8).map(str.strip)
fields = st.lists(st.tuples(names, values), max_size=5)
framings = st.sampled_from(
    [
        ([], b"hello"),
        ([("Content-Length", "5")], b"hello"),
        ([("Transfer-Encoding", "chunked")], CHUNKED_HELLO),
    ]
)
junk_lines = st.sampled_from(
    ["junk", "X Y: z", ":status: 200", ":", "caf\xe9: 1", "junk\r\n 5", "a b\r\n\tc: d"]
)
line_ends = st.sampled_from(["\r\n", "\n"])
piece_sizes = st.integers(1, 40)
soup = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map(b"".join)


def head_of(lines, line_end):
    """A head without the last line's LF, and without the blank line."""
    return "".join(line + line_end for line in ["HTTP/1.1 200 OK", *lines]).encode()[:-1]


@given(fields, framings, fields, line_ends, piece_sizes)
def test_a_well_formed_response_is_unchanged(before, framing, after, line_end, piece_size):
    framing_fields, body = framing
    sent = [*before, *framing_fields, *after]
    head = head_of([f"{name}: {value}" for name, value in sent], line_end)
    assert read(*in_pieces(head + b"\n" + line_end.encode() + body, piece_size)) == ([200], sent, b"hello")


@given(fields, framings, st.lists(st.tuples(st.integers(0, 6), junk_lines)), line_ends)
def test_junk_lines_vanish_without_a_trace(others, framing, junk, line_end):
    framing_fields, body = framing
    sent = [*framing_fields, *others]
    lines = [f"{name}: {value}" for name, value in sent]
    for position, line in junk:
        lines.insert(position, line)
    assert read(head_of(lines, line_end) + b"\n\r\n" + body) == ([200], sent, b"hello")


@given(
    st.lists(st.binary(min_size=1, max_size=40), max_size=5),
    st.sampled_from([b"%x\r\n", b"%04X  \n", b"%x;a=b\r\n"]),
    st.sampled_from([b"", b"Expires: 0\r\n"]),
    piece_sizes,
)
def test_chunks_come_out_whole_and_only_with_their_end(chunks, size_line, trailers, piece_size):
    body = b"".join(size_line % len(chunk) + chunk + b"\r\n" for chunk in chunks) + b"0\r\n" + trailers
    start = OK + b"Transfer-Encoding: chunked\r\n\r\n" + body
    assert read(*in_pieces(start + b"\r\nsurplus", piece_size)).body == b"".join(chunks)
    assert read(*in_pieces(start, piece_size)) is None


@settings(max_examples=300)
@given(soup, piece_sizes)
def test_a_sloppy_head_is_refused_or_has_one_framing(lines, piece_size):
    check_reading(OK + lines + b"\r\n\r\n" + CHUNKED_HELLO, piece_size)


@given(soup | st.binary(), piece_sizes)
def test_any_bytes_give_a_response_or_the_codecs_own_error(data, piece_size):
    check_reading(data, piece_size)


@pytest.mark.parametrize(
    "lines",
    [
        b"Content-Length: 5\r\n 0\r\nContent-Length: 5",
        b"Content-Length: 5, 6",
        b"Content-Length: 5\rContent-Length: 6",
    ],
)
def test_lengths_that_disagree_are_refused(lines):
    assert read(OK + lines + b"\r\n\r\n" + CHUNKED_HELLO) is None


@pytest.mark.parametrize("piece_size", [1, 1000])
@pytest.mark.parametrize(
    ("sent", "body"), [(CHUNKED_HELLO, b"hello"), (b"face it", b"face it"), (b"5", b"5")]
)
def test_http_1_0_is_taken_to_be_chunked_only_if_it_looks_it(piece_size, sent, body):
    response = b"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + sent
    assert read(*in_pieces(response, piece_size)).body == body


@pytest.mark.parametrize("body", [b"hi", b"\n<html>No head at all</html>"])
def test_http_0_9_is_believed_only_on_the_webs_own_port(body):
    assert read(*in_pieces(body, 3), port=80) == ([200], [], body)
    assert read(body) is None
    assert read(b"HTTP/1.1 100 Continue\r\n\r\n" + body, port=80) is None


@pytest.mark.parametrize("line", [b" ", b" Vary: *"])
def test_an_indented_first_line_is_dropped_and_does_not_end_the_head(line):
    assert read(OK + line + b"\r\nContent-Length: 2\r\n\r\nok") == ([200], [("Content-Length", "2")], b"ok")


@pytest.mark.parametrize("piece_size", [1, 1000])
def test_blank_lines_before_the_status_line_are_skipped(piece_size):
    response = b"\r\n" * 2000 + OK + b"junk\r\nContent-Length: 2\r\n\r\nok"
    assert read(*in_pieces(response, piece_size)) == ([200], [("Content-Length", "2")], b"ok")


@pytest.mark.parametrize(
    "data",
    [b"ICE/1.0 200 OK\r\n\r\n", b"HTTP/1.1 100 Continue\r\n\r\n<html>"],
)
async def test_what_is_no_http_status_line_is_refused_at_once(data):
    reader = ResponseReader(ended_stream([data]), "GET")
    with pytest.raises(InvalidMessage, match="Bad status line"):
        for _ in range(2):
            await reader.next_message(None)


@pytest.mark.parametrize("piece_size", [1000, 2 * MAX_HEAD_BYTES])
@pytest.mark.parametrize(("excess", "expected"), [(0, ([200], [], b"ok")), (1, None)])
def test_the_limit_on_a_head_counts_the_lines_that_are_dropped(piece_size, excess, expected):
    head = OK.ljust(MAX_HEAD_BYTES + excess - 4, b"x") + b"\r\n\r\n"
    assert read(*in_pieces(head + b"ok", piece_size)) == expected


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: " + b"1" * 5000 + b"\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n" + b"1" * 70_000 + b"\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n5\r\nhe",
        b"Transfer-Encoding: chunked\r\n\r\n5\nhello\r\n0\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n5;a\rb\r\nhello\r\n0\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n0\r\n" + b"A: b\r\n" * (MAX_HEADERS + 1) + b"\r\n",
        "Transfer-Encoding: chun\N{KELVIN SIGN}ed\r\n\r\n0\r\n\r\n".encode(),
        b"Transfer-Encoding: chunked\r\n\r\n5 \r\nhello\r\n0\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n0\r\nno field\r\n\r\n",
        b"Content-Length: 1\r\nContent-Length: 1\r\n\r\nx",
        b"A: b\r\n" * MAX_HEADERS + b"\r\n",
        b"A: " + b"b" * MAX_HEAD_BYTES + b"\r\n\r\n",
        b"A: b\0\r\n\r\n",
        b"A: b\n\n",
        b"A: b\nC: d\r\n\r\n",
        b": b\r\n\r\n",
    ],
    ids=lambda rest: repr(rest[:50]),
)
async def test_a_broken_request_raises_the_codecs_own_error(rest):
    reader = RequestReader(ended_stream([POST + rest]))
    with pytest.raises(InvalidMessage):
        _, body = await reader.next_message(None)
        await whole(body)


def read_requests(*pieces):
    """Read requests that arrive in these pieces. The list ends with None if one is refused."""

    async def read_all():
        reader, requests = RequestReader(ended_stream(pieces)), []
        try:
            while True:
                head, body = await reader.next_message(None)
                requests.append((head.method, head.target, list(head.headers.items()), await whole(body)))
        except EOFError:
            return requests
        except InvalidMessage:
            return [*requests, None]

    return asyncio.run(read_all())


def read_by_aiohttp(data):
    async def read_all():
        parser = HttpRequestParserPy(Mock(), asyncio.get_running_loop(), 2**16, auto_decompress=False)
        messages, _, _ = parser.feed_data(data)
        return [
            (head.method, head.path, list(head.headers.items()), body.read_nowait())
            for head, body in messages
        ]

    return asyncio.run(read_all())


@given(st.lists(st.tuples(fields, framings), max_size=3), piece_sizes)
def test_well_formed_requests_are_read_as_another_parser_reads_them(requests, piece_size):
    data = b""
    for others, (framing, body) in requests:
        lines = "".join(f"{name}: {value} \r\n" for name, value in [("Host", "x"), *framing, *others])
        data += f"\r\nPOST /caf\xe9?a HTTP/1.1\r\n{lines}\r\n".encode() + (body if framing else b"")
    assert read_requests(*in_pieces(data, piece_size)) == read_by_aiohttp(data)


@pytest.mark.parametrize("size_line", [b"5;a", b'05;a="b;c"', b"5 ;a", b"5\t; a = b"])
def test_a_requests_chunk_extensions_and_trailers_are_dropped(size_line):
    chunks = size_line + b"\r\nhello\r\n0;last\r\nDigest: x\r\n\r\n"
    first, second = read_requests(POST + b"Transfer-Encoding: chunked\r\n\r\n" + chunks + POST + b"\r\n")
    assert (first[3], second[3]) == (b"hello", b"")


def check_requests(data, piece_size):
    """Requests read the same however they are split, and can be sent on with only one meaning."""
    requests = list(filter(None, read_requests(data)))
    assert list(filter(None, read_requests(*in_pieces(data, piece_size)))) == requests
    for method, target, headers, body in requests:
        assert not re.search(r"[\r\n\0]", "".join([method, target, *map("".join, headers)]))
        lengths = [int(value) for name, value in headers if name.lower() == "content-length"]
        assert lengths in ([], [len(body)])


@settings(max_examples=300)
@given(soup, piece_sizes)
def test_a_sloppy_request_is_refused_or_has_one_framing(lines, piece_size):
    check_requests(POST + lines + b"\r\n\r\n" + CHUNKED_HELLO, piece_size)


@pytest.mark.parametrize(
    ("line", "method"),
    [
        (b"get / HTTP/1.1", "GET"),
        (b"patch http://x/ HTTP/1.0", "patch"),
        (b"OPTIONS * HTTP/1.1", "OPTIONS"),
        (b"GET * HTTP/1.1", None),
        (b"GET x HTTP/1.1", None),
        (b"GET *://x/ HTTP/1.1", None),
        (b"GET http:///x HTTP/1.1", None),
        (b"GET /a b HTTP/1.1", None),
        (b"GET /\x01 HTTP/1.1", None),
        (b"GET  / HTTP/1.1", None),
        (b"GET / HTTP/1.10", None),
        (b"CONNECT / HTTP/1.1", None),
    ],
)
def test_a_request_line_has_a_method_a_fitting_target_and_a_version(line, method):
    (request,) = read_requests(line + b"\r\nHost: x\r\n\r\n")
    assert (request and request[0]) == method
