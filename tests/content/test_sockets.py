"""The parsers under WebSockets and socket.io, on generated input."""

import asyncio
import random
import struct
import zlib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hearthgate.content.codings import CodingError
from hearthgate.content.engine_io import is_poll, rewrite_payload
from hearthgate.content.message_pictures import MAX_HEADER_BYTES, MAX_PICTURES, find_pictures
from hearthgate.content.picture_ends import picture_end
from hearthgate.content.websocket import FRAME_BYTES, FrameReader
from tests.support.engine_io import FORMS
from tests.support.pictures import PHOTO, encode, image
from tests.support.sockets import BINARY, CLOSE, COMPRESSED, PING, TEXT, frame, framed, new_deflater

REPEATS = st.sampled_from([1, 1, 25, 126, FRAME_BYTES - 1, FRAME_BYTES, FRAME_BYTES + 1])
MESSAGES = st.builds(lambda unit, count: unit * count, st.binary(max_size=3) | st.text(max_size=2), REPEATS)


def read(wire, chunk_bytes=None):
    """The messages in these bytes, and the control frames."""
    reader, messages, controls, parts = FrameReader(may_deflate=True), [], [], []
    step = chunk_bytes or len(wire) or 1
    for start in range(0, len(wire), step):
        for each in reader.feed(wire[start : start + step]):
            assert len(each.payload) <= FRAME_BYTES
            assert each.encode() == frame(*each)
            if each.opcode >= CLOSE:
                controls.append(each.payload)
                continue
            assert bool(each.opcode) == (not parts)
            parts.append(each)
            if each.is_final:
                whole = b"".join(part.payload for part in parts)
                messages.append(whole.decode() if parts[0].opcode == TEXT else whole)
                parts = []
        assert reader.held_bytes < 2 * FRAME_BYTES
    return messages, controls


@settings(max_examples=50)
@given(st.lists(st.tuples(MESSAGES, st.booleans(), st.integers(1, 5)), max_size=5), st.integers(1, 300))
def test_messages_survive_any_fragments_compression_and_division(sent, chunks):
    deflater, ping = new_deflater(), frame(PING, b"\xfe between \xfe")
    wire = b"".join(
        framed(message, deflater if deflates else None, len(message) // fragments, ping)
        for message, deflates, fragments in sent
    )
    messages, controls = read(wire, len(wire) // chunks + 1)
    assert messages == [message for message, _, _ in sent]
    assert len(controls) == wire.count(ping)


@given(st.binary(max_size=40), st.integers(0, 200), st.integers(1, 9))
def test_damage_is_read_alike_however_it_is_divided(damage, position, chunk_bytes):
    wire = framed(PHOTO[:90], new_deflater(), 40) + framed(PHOTO[:130])
    wire = wire[:position] + damage + wire[position:]
    outcomes = []
    for step in (None, chunk_bytes):
        with suppress(CodingError, UnicodeDecodeError):
            outcomes.append(read(wire, step))
    assert not outcomes or outcomes[0] == outcomes[1]


@pytest.mark.parametrize("padding", [b"\0", b""])
def test_a_server_may_end_its_deflate_stream_with_each_message(padding):
    wire = frame(TEXT | COMPRESSED, zlib.compress(b"Hello", wbits=-15) + padding)
    assert read(wire * 40) == (["Hello"] * 40, [])


def test_endless_deflate_streams_in_one_message_are_refused():
    with pytest.raises(CodingError):
        read(frame(BINARY | COMPRESSED, zlib.compress(b"", wbits=-15) * 30_000))


def test_a_length_may_be_written_wider_than_it_need_be():
    assert read(struct.pack("!BBQ", 0x81, 127, 2) + b"hi") == (["hi"], [])


SMALL = {
    kind: encode(image(PHOTO).resize((64, 64)), kind)
    for kind in ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "ICO")
}


@given(st.lists(st.tuples(st.sampled_from([0, 1, 8, MAX_HEADER_BYTES]), st.sampled_from(list(SMALL)))))
def test_each_picture_is_found_behind_a_short_header(parts):
    message, spans = b"", []
    for header, kind in parts:
        start = len(message) + header
        message += b"\x07" * header + SMALL[kind]
        spans.append((start, len(message)))
    assert [(start, end) for start, end, _ in find_pictures(message + b"\xff\xd9\0;")] == spans


@pytest.mark.parametrize("kind", SMALL)
def test_a_picture_that_is_cut_anywhere_has_no_end(kind):
    picture = SMALL[kind]
    assert {picture_end(picture[:cut]) for cut in range(16, len(picture))} == {None}


@given(st.sampled_from(list(SMALL)), st.integers(4, 80), st.binary(min_size=1, max_size=8))
def test_damaged_pictures_never_overlap(kind, position, damage):
    message = (SMALL[kind][:position] + damage + SMALL[kind][position + len(damage) :]) * 2
    assert all(start < end <= limit <= len(message) for start, end, limit in find_pictures(message))


def test_countless_pictures_in_one_message_are_refused():
    with pytest.raises(CodingError):
        find_pictures(encode(image(PHOTO).resize((1, 1)), "GIF") * (MAX_PICTURES + 1))


def test_a_file_s_first_part_is_no_picture_until_its_pixels_begin():
    small = image(PHOTO).resize((64, 64))
    with_thumbnail = encode(small, "JPEG", comment=bytes(300) + encode(small, "JPEG") + bytes(9000))
    for picture, cut in ((with_thumbnail, 8192), (encode(small.convert("L"), "BMP"), 1024)):
        assert not find_pictures(picture[:cut])
        assert find_pictures(picture[:-100])[0].start == 0


def test_sound_counters_and_words_are_not_taken_for_pictures():
    chance = random.Random(1)
    for _ in range(1000):
        sound = struct.pack("<480h", *(int(chance.gauss(0, 60)) for _ in range(480)))
        counters = struct.pack("<60H", *chance.choices(range(4), k=60))
        for message in (sound, counters, b"\xff\xd8\xff" + chance.randbytes(1000)):
            assert not find_pictures(message)
    assert not find_pictures(b"\x01a.gif: GIF89a image data, 16 x 16\n")


PACKETS = st.text(st.characters(codec="utf-8", exclude_characters="\x1e")).map("4".__add__) | st.binary()


@pytest.mark.parametrize("form", FORMS)
@given(packets=st.lists(PACKETS, min_size=1, max_size=5))
def test_each_packet_of_a_poll_is_rewritten_by_itself(form, packets):
    async def rewrite(packet, is_binary):
        return b"5" + packet[1:] if packet.startswith(b"4") else packet

    write, _ = FORMS[form]
    assert is_poll("/?transport=polling", write(packets))
    wanted = ["5" + packet[1:] if isinstance(packet, str) else packet for packet in packets]
    assert FORMS[form][1](asyncio.run(rewrite_payload(write(packets), rewrite))) == wanted


@given(
    st.sampled_from([b"", b"3:", b"\0\2\xff", b'___eio[0]("']), st.binary(), st.sampled_from([b"", b'");'])
)
def test_a_poll_with_nothing_to_replace_passes_however_damaged(start, middle, end):
    async def keep(packet, is_binary):
        return packet

    assert asyncio.run(rewrite_payload(start + middle + end, keep)) == start + middle + end
