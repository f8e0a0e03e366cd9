import base64
import json
import random
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.content.data_urls import DataUrl, DataUrlFinder
from hearthgate.content.inline import InlineRewriter
from tests.support.carriers import ESCAPINGS, data_url

UNSAFE = b"\x89PNG\r\n\x1a\nIDAT" + random.Random(1).randbytes(1498)
SAFE = b"\xff\xd8\xff\xda" + random.Random(2).randbytes(200)
FONT = b"wOF2\0\1" + random.Random(3).randbytes(2000)
PLACEHOLDER = data_url(b"<svg/>", "image/svg+xml")


def divide(chunks):
    """Plain bytes and URLs, with neighbouring plain bytes joined."""
    finder = DataUrlFinder()
    parts = [b""]
    for number, chunk in enumerate(chunks, 1):
        for part in finder.feed(chunk, last=number == len(chunks)):
            if isinstance(part, DataUrl):
                parts += [part, b""]
            else:
                parts[-1] += part
    return parts


def in_place_of(url):
    return PLACEHOLDER.ljust(len(url))


def in_pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


async def rewrite(chunks, keep_length=False, codec=None):
    async def placeholder_for(picture):
        return ("image/svg+xml", b"<svg/>") if picture.startswith(UNSAFE) else None

    async def hold(_):
        pass

    async def pieces():
        for chunk in chunks:
            yield chunk

    rewriter = InlineRewriter(placeholder_for, None, None, hold, keep_length)
    return b"".join([piece async for piece in rewriter.rewrite(pieces(), codec)])


@pytest.mark.parametrize("escaping", ESCAPINGS)
@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_every_escaping_yields_the_picture_and_nothing_beside_it(escaping, size):
    written = ESCAPINGS[escaping](data_url(UNSAFE)).encode()
    before, url, after = divide(in_pieces(b"x=\\x22" + written + b"\\x22;y", size))
    assert (before, url.written, url.payload, after) == (b"x=\\x22", written, UNSAFE, b"\\x22;y")


FRAGMENTS = [
    *(escape(data_url(data)).encode() for escape in ESCAPINGS.values() for data in (UNSAFE, SAFE)),
    data_url(FONT, "font/woff2").encode(),
    f"data:image/png,{quote(UNSAFE, safe='')}".encode(),
    *b"d data data: data%3A data:image/png ; base64 , ;base64, iVBORw0KGgo AAAA = \\ \\x % & &#4".split(),
    b'"',
    b" ",
    b"\n",
    b"\r\n",
    b" 2x",
    b")",
    b"\x80\xff",
    b"A" * 1100,
]


@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=12).map(b"".join),
    st.lists(st.integers(1, 1500), min_size=1, max_size=9),
)
def test_any_chunking_gives_the_same_output_and_loses_no_byte(text, sizes):
    chunks = []
    rest = text
    while rest:
        size = sizes[len(chunks) % len(sizes)]
        chunks.append(rest[:size])
        rest = rest[size:]
    parts = divide([*chunks, b""])
    assert parts == divide([text])
    assert b"".join(getattr(part, "written", part) for part in parts) == text


@pytest.mark.parametrize(
    "context",
    [
        '<img srcset="{} 2x, b.png 1024w">',
        '<img srcset="{} 640w">',
        "<img src={} alt=x>",
        "<img src={} hidden>",
        "a{{background:url({})}}",
        "a{{background:url(\n  {}\n)}}",
        "[&quot;{}&quot;]",
        '"{}\\n"',
    ],
)
@pytest.mark.parametrize("padding", [b"", b"1", b"22"])
async def test_the_context_survives(context, padding):
    text = context.format(data_url(UNSAFE + padding)).encode()
    assert await rewrite([text]) == context.format(in_place_of(data_url(UNSAFE + padding))).encode()


async def test_a_promised_length_is_kept():
    text = json.dumps([data_url(UNSAFE), data_url(SAFE)]).encode()
    output = await rewrite(in_pieces(text, 100), keep_length=True)
    assert len(output) == len(text)
    assert [url.strip() for url in json.loads(output)] == [PLACEHOLDER, data_url(SAFE)]


async def test_a_picture_inside_an_inline_svg_is_found():
    def svg(url):
        return data_url(f'<svg><image href="{url}"/></svg>'.encode(), "image/svg+xml").encode()

    assert await rewrite([svg(data_url(UNSAFE))]) == svg(in_place_of(data_url(UNSAFE)))
    assert await rewrite([svg(data_url(SAFE))]) == svg(data_url(SAFE))


async def test_a_percent_encoded_picture_is_found():
    url = f"data:image/png,{quote(UNSAFE)}"
    assert await rewrite([f'"{url}"'.encode()]) == f'"{in_place_of(url)}"'.encode()


@pytest.mark.parametrize("escaping", ["none", "css", "query twice", "lines", "spaces"])
def test_a_payload_of_many_blocks_is_read_whole(escaping):
    picture = UNSAFE + random.Random(4).randbytes(300_000)
    for url in (ESCAPINGS[escaping](data_url(picture)), f"data:image/png,{quote(picture)}"):
        assert divide(in_pieces(f'"{url}"'.encode(), 50_000))[1].payload == picture


def test_an_event_ends_its_picture():
    before, url, after = DataUrlFinder(events=True).feed(f"data: {data_url(UNSAFE + b'22')}\n\n".encode())
    assert (before, url.payload, after) == (b"data: ", UNSAFE + b"22", b"\n\n")


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
async def test_utf_16_is_rewritten_and_otherwise_kept(codec):
    def page(url):
        return f'\ufeff\U0001f600 \ud800 <img src="{url}">'.encode(codec, "surrogatepass") + b"!"

    assert await rewrite(in_pieces(page(data_url(UNSAFE)), 3), codec=codec) == page(
        in_place_of(data_url(UNSAFE))
    )


@pytest.mark.parametrize(
    "text",
    [
        b"<p>plain</p>",
        b"data: event\n\n",
        b"f({data:1});\n",
        data_url(FONT, "font/woff2").encode().rstrip(b"=") + b"!",
    ],
)
def test_nothing_is_held_back_but_a_possible_picture(text):
    assert b"".join(DataUrlFinder().feed(text)) == text


@pytest.mark.parametrize(
    "unit",
    [
        b"data:",
        b"data%3A",
        b"data:;base64,",
        b"data%3A%3Bbase64%2C",
        b"\\",
        b"\\20 ",
        b" ",
        b"\n ",
        b"&amp;",
        b"A ",
    ],
)
def test_hostile_repetition_ends_and_loses_no_byte(unit):
    """At this size anything quadratic would run into the suite's time limit."""
    text = b"data:image/png;base64," + base64.b64encode(UNSAFE[:900]) + unit * (10**6 // len(unit))
    parts = divide([*in_pieces(text, 500), b""])
    assert b"".join(getattr(part, "written", part) for part in parts) == text
