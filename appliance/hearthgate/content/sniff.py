"""Telling pictures, video, documents, text and other bodies apart by their first bytes, as browsers do."""

import re
from enum import Enum, auto

from hearthgate.content.containers import TS_PACKET_BYTES, container_of
from hearthgate.content.documents import shape_of

SNIFF_BYTES = 512
# This is enough for every signature below, except an unusually long list of brands.
SIGNATURE_BYTES = 64


class Content(Enum):
    """What a body is, judged by its first bytes."""

    PICTURE = auto()
    VIDEO = auto()
    """A container that can hold video. It may turn out to hold only audio."""
    DOCUMENT = auto()
    """A PDF or a ZIP."""
    TEXT = auto()
    OTHER = auto()


_PICTURE = re.compile(
    rb"""
      \xff\xd8\xff
    | \x89PNG\r\n\x1a\n
    | GIF8[79]a
    | RIFF....WEBP
    | (?:BA.{12})?BM.{12}[\x0c-\x7c]\0\0\0
    | \0\0[\x01\x02]\0[^\0]\0
    | \0\0..ftyp(?:....){0,13}?(?:avi[fs]|hei[cxms]|hev[cx]|m[is]f1)
    | \0\0\0\x0cJXL\x20
    """,
    re.VERBOSE | re.DOTALL,
)
# Browsers take a file for an AVIF however late in its list of brands it says so.
_AVIF_BRANDS = re.compile(rb"\0\0..ftyp(?:....)*?avi[fs]", re.DOTALL)
# Bare JPEG XL has a two-byte signature, which one encrypted download in 65,536 shares, and cameras'
# raw files are TIFFs. An icon of 256 sizes or more starts like much other data.
# These count only where a picture is declared or asked for.
_PICTURE_IF_EXPECTED = re.compile(rb"\xff\x0a|II\*\0|MM\0\*|\0\0\0\x0cjP  |\0\0[\x01\x02]\0")
# Words can spell a GIF's signature or a WebP's, so what follows those is looked at too.
_SPELLABLE = (b"GIF8", b"RIFF")
_GIF_FLAGS_AT = 10
_GIF_HEADER_BYTES = 13
_GIF_HAS_PALETTE = 0x80
_GIF_PALETTE_BITS = 0x07
# This is an extension, or a frame that has a palette or a code size that a decoder could use.
_GIF_BLOCK = re.compile(rb"!|,.{8}(?:[\x80-\xff]|.[\0-\x0c])", re.DOTALL)
_WEBP_CHUNK = re.compile(rb"RIFF....WEBP(?:VP8|ALPH)", re.DOTALL)
# A body that opens with one of these, or with the start of one, may be a picture or a video.
_OPENINGS = (
    b"\xff\xd8\xff",
    b"\xff\x0a",
    b"\x89PNG",
    b"GIF8",
    b"RIFF",
    b"BM",
    b"BA",
    b"II*\0",
    b"MM\0*",
    b"\x1a\x45",
    b"\x1f\x43",
    b"#EXTM3U",
)
# The same goes for the start of an ISO media box, with which AVIF, HEIC, JPEG XL and MP4 open.
# A short gRPC message opens with four zeros and a control character, which no box's name begins with.
_BOXED = re.compile(rb"\0\0(?!\0\0[\0-\x1f])(?:.{0,5}\Z|..(?:ftyp|JXL|jP))|\0\Z", re.DOTALL)

# These are gzip, and what only begins like a ZIP or a PDF.
_DOWNLOAD = re.compile(rb"PK\x03\x04|%PDF-|\x1f\x8b")
# https://mimesniff.spec.whatwg.org/#binary-data-byte
_BINARY_BYTE = re.compile(rb"[\0-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_UTF_16 = re.compile(rb"\xff\xfe(?:.\0){2}|\xfe\xff(?:\0.){2}", re.DOTALL)
_TEXT_TYPE = re.compile(r"text/|javascript|ecmascript|json|[/+]xml")


def too_short_to_tell(start: bytes) -> bool:
    """True while more bytes could still turn these into the signature of a picture or a video."""
    if not start:
        return True
    if start[:3] in (b"G@", b"G@\0", b"G@\x11"):  # a transport stream opens with one of two tables
        return len(start) < TS_PACKET_BYTES
    if _PICTURE.match(start):
        return len(start) < SIGNATURE_BYTES and _is_prose(start)
    if len(start) >= SIGNATURE_BYTES:
        return len(start) < min(_brands_end(start), SNIFF_BYTES)
    return bool(_BOXED.match(start)) or any(
        start.startswith(opening) or opening.startswith(start) for opening in _OPENINGS
    )


def sniff(start: bytes, declared_type: str = "", picture_expected: bool = False) -> Content:
    """Judge a body by its first bytes. A declared type can make it text, but cannot hide a picture."""
    if _PICTURE.match(start):
        return Content.TEXT if not picture_expected and _is_prose(start) else Content.PICTURE
    if _AVIF_BRANDS.match(start, 0, _brands_end(start)):
        return Content.PICTURE
    if picture_expected and _PICTURE_IF_EXPECTED.match(start):
        return Content.PICTURE
    if container_of(start):
        return Content.VIDEO
    if shape_of(start):
        return Content.DOCUMENT
    if _DOWNLOAD.match(start) and "html" not in declared_type:  # a page is shown whatever it begins with
        return Content.OTHER
    if (
        _TEXT_TYPE.search(declared_type)
        or _UTF_16.match(start)
        or not _BINARY_BYTE.search(start, 0, SNIFF_BYTES)
    ):
        return Content.TEXT
    return Content.OTHER


def gif_blocks_start(start: bytes) -> int:
    """Return where a GIF's header ends, with its palette if it has one."""
    return _GIF_HEADER_BYTES + gif_palette_bytes(start[_GIF_FLAGS_AT : _GIF_FLAGS_AT + 1])


def gif_palette_bytes(flags: bytes) -> int:
    """Return the size of the palette that the flags of a GIF, or of one of its frames, announce."""
    bits = int.from_bytes(flags)
    return 3 * (2 << (bits & _GIF_PALETTE_BITS)) if bits & _GIF_HAS_PALETTE else 0


def _brands_end(start: bytes) -> int:
    """Return where an ISO media file's list of brands ends, or 0 for any other file."""
    return int.from_bytes(start[:4]) if start[4:8] == b"ftyp" else 0


def _is_prose(start: bytes) -> bool:
    """Tell whether a body with a picture's signature is text, in which no decoder would find a picture."""
    if not start.startswith(_SPELLABLE) or _BINARY_BYTE.search(start):
        return False
    if start.startswith(b"RIFF"):
        return not _WEBP_CHUNK.match(start)
    first_block = gif_blocks_start(start)
    if first_block == _GIF_HEADER_BYTES:
        return not _GIF_BLOCK.match(start, first_block)
    # A palette can spell anything, so the bytes after it must be at hand.
    return first_block < len(start) and start[first_block] not in b"!,"
