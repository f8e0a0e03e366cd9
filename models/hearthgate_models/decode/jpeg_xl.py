"""JPEG XL, through imagecodecs, which decodes without first saying how large the picture is."""

import itertools
import os
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.decode.limits import Size, check_frames, check_pixels

CODESTREAM = b"\xff\x0a"
CONTAINER = b"\0\0\0\x0cJXL \r\n\x87\n"
BOX = struct.Struct(">I4s")
# What precedes the codestream in a whole and in a partial codestream box.
PREFIX_BYTES = {b"jxlc": 0, b"jxlp": 4}
MARKER_BYTES = 16
# ISO/IEC 18181-1, SizeHeader.
SIZE_HEADER_BYTES = 9
SIDE_BITS = (9, 13, 18, 30)
ASPECTS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))


def play(data: bytes) -> Iterator[Image.Image]:
    from imagecodecs import jpegxl_decode

    size = _size(_codestream(data))
    check_pixels(size)
    levels = jpegxl_decode(data, index=0, numthreads=1)
    for index in itertools.count(1):
        yield _to_image(levels)
        # Past the last frame the decoder reports nothing, and leaves its output as it was.
        untouched = os.urandom(min(MARKER_BYTES, levels.nbytes))
        levels = np.empty_like(levels)
        marker = levels.reshape(-1).view(np.uint8)[: len(untouched)].data
        marker[:] = untouched
        jpegxl_decode(data, index=index, numthreads=1, out=levels)
        if marker == untouched:
            return
        # Each call goes through the frames before its own again.
        check_frames(index * (index + 1) // 2, size)


def _to_image(levels: NDArray[Any]) -> Image.Image:
    if levels.dtype.kind == "f":
        levels = levels.clip(0, 1) * 255
    elif levels.dtype == np.uint16:
        levels = levels >> max(0, int(levels.max()).bit_length() - 8)  # 9 to 16 bits, which come unscaled
    return Image.fromarray(levels.astype(np.uint8, copy=False))


def _codestream(data: bytes) -> memoryview:
    view = memoryview(data)
    while view[: len(CODESTREAM)] != CODESTREAM:
        length, kind = BOX.unpack_from(view)
        header = BOX.size
        if length == 1:
            length, header = int.from_bytes(view[header : 2 * header]), 2 * header
        if kind in PREFIX_BYTES:
            return view[header + PREFIX_BYTES[kind] :]
        view = view[max(length, header) :]
    return view


def _size(codestream: memoryview) -> Size:
    bits = int.from_bytes(codestream[len(CODESTREAM) :][:SIZE_HEADER_BYTES], "little")

    def read(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        return 8 * (read(5) + 1) if in_eighths else read(SIDE_BITS[read(2)]) + 1

    in_eighths = read(1)
    height = side()
    if aspect := read(3):
        across, down = ASPECTS[aspect - 1]
        return height * across // down, height
    return side(), height
