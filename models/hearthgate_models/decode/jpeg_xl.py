"""Reads JPEG XL through imagecodecs.

That library decodes without first saying how large a picture is, so the size is read from the header here.
"""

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
# A box with this length has its real length in the eight bytes after its type.
EXTENDED_LENGTH = 1
# This many bytes precede the codestream in a whole and in a partial codestream box.
PREFIX_BYTES = {b"jxlc": 0, b"jxlp": 4}
MARKER_BYTES = 16
# ISO/IEC 18181-1, SizeHeader.
SIZE_HEADER_BYTES = 9
SIDE_BITS = (9, 13, 18, 30)
ASPECTS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))


def play(data: bytes) -> Iterator[Image.Image]:
    """Yield each frame. Raises `PictureError` before decoding anything that is over the limits."""
    from imagecodecs import jpegxl_decode

    size = _size(_codestream(data))
    check_pixels(size)
    levels = jpegxl_decode(data, index=0, numthreads=1)
    for index in itertools.count(1):
        yield _to_image(levels)
        # Past the last frame the decoder reports nothing, and leaves its output as it was. So the output
        # starts with a random marker, and the animation has ended if the marker survives.
        untouched = os.urandom(min(MARKER_BYTES, levels.nbytes))
        levels = np.empty_like(levels)
        marker = levels.reshape(-1).view(np.uint8)[: len(untouched)].data
        marker[:] = untouched
        jpegxl_decode(data, index=index, numthreads=1, out=levels)
        if marker == untouched:
            return
        # Each call decodes all the earlier frames again, so the limits count those too.
        check_frames(index * (index + 1) // 2, size)


def _to_image(levels: NDArray[Any]) -> Image.Image:
    if levels.dtype.kind == "f":
        levels = levels.clip(0, 1) * 255
    elif levels.dtype == np.uint16:
        # Depths of 9 to 16 bits arrive unscaled, so the brightest value must stand for the depth.
        depth = int(levels.max()).bit_length()
        levels = levels >> max(0, depth - 8)
    return Image.fromarray(levels.astype(np.uint8, copy=False))


def _codestream(data: bytes) -> memoryview:
    """Return the file from the start of its codestream, which may be bare or inside a container."""
    view = memoryview(data)
    while view[: len(CODESTREAM)] != CODESTREAM:
        length, kind = BOX.unpack_from(view)
        header = BOX.size
        if length == EXTENDED_LENGTH:
            header = 2 * BOX.size
            length = int.from_bytes(view[BOX.size : header])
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
        if is_multiple_of_8:
            return 8 * (read(5) + 1)
        return read(SIDE_BITS[read(2)]) + 1

    is_multiple_of_8 = read(1)
    height = side()
    aspect = read(3)
    if aspect:
        across, down = ASPECTS[aspect - 1]
        return height * across // down, height
    return side(), height
