"""The uncompressed BMP layouts that browsers draw and Pillow refuses: any bit fields, depth or header."""

import struct

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hearthgate_models.decode.limits import MEGAPIXEL, area
from hearthgate_models.errors import PictureError

SIGNATURE = b"BM"
FILE_HEADER_BYTES = 14
# Where the pixels start, the header's length, width, height and bits a pixel.
HEADER = struct.Struct("<10xIIiixxH")
COMPRESSION = struct.Struct("<30xI")
MASKS_AT = 54
PLAIN, BIT_FIELDS, ALPHA_BIT_FIELDS = 0, 3, 6
MIN_HEADER_WITH_ALPHA = 56
DEFAULT_MASKS = {16: (0x7C00, 0x3E0, 0x1F), 24: (0xFF0000, 0xFF00, 0xFF), 32: (0xFF0000, 0xFF00, 0xFF)}
# These layouts are decades old, and reading them takes some twenty bytes a pixel.
MAX_ODD_MEGAPIXELS = 16


def read(data: bytes) -> Image.Image:
    start, header_bytes, width, height, depth = HEADER.unpack_from(data)
    (compression,) = COMPRESSION.unpack_from(data) if header_bytes > 16 else (PLAIN,)
    size = (width, abs(height))
    if compression not in (PLAIN, BIT_FIELDS, ALPHA_BIT_FIELDS) or depth not in (1, 2, 4, 8, *DEFAULT_MASKS):
        raise ValueError("not an uncompressed bitmap")
    if area(size) > MAX_ODD_MEGAPIXELS * MEGAPIXEL:
        raise PictureError(f"over {MAX_ODD_MEGAPIXELS} megapixels in an odd bitmap", size)
    stride = (width * depth + 31) // 32 * 4
    rows = data[start:].ljust(stride * size[1], b"\0")
    if depth in DEFAULT_MASKS:
        count = 4 if compression == ALPHA_BIT_FIELDS or header_bytes >= MIN_HEADER_WITH_ALPHA else 3
        masks = (
            DEFAULT_MASKS[depth] if compression == PLAIN else struct.unpack_from(f"<{count}I", data, MASKS_AT)
        )
        levels = np.frombuffer(rows, np.uint8, stride * size[1]).reshape(-1, stride)[:, : width * depth // 8]
        image = _from_bit_fields(levels.reshape(size[1], width, -1), masks)
    else:
        image = Image.frombytes("P", size, rows, "raw", "P" if depth == 8 else f"P;{depth}", stride)
        image.putpalette(data[FILE_HEADER_BYTES + header_bytes : start][: 4 << depth], "BGRX")
    return image.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if height > 0 else image


def _from_bit_fields(pixel_bytes: NDArray[np.uint8], masks: tuple[int, ...]) -> Image.Image:
    words = np.pad(pixel_bytes, ((0, 0), (0, 0), (0, 4 - pixel_bytes.shape[2]))).view("<u4")[..., 0]
    channels = [((words & mask) * (255 / max(mask, 1))).round().astype(np.uint8) for mask in masks]
    # Browsers take an alpha channel of nothing but zeros to be unused.
    return Image.fromarray(np.dstack(channels if channels[-1].any() else channels[:3]))
