"""Recognising PDFs and ZIP archives by their first bytes, and telling from those what an archive is for.

Nothing is opened here. That is left to the sandboxed workers.
"""

import re
from enum import Enum, auto

# Viewers look for a PDF's signature in its first 1,024 bytes. The rest is room for what follows it.
DOCUMENT_SNIFF_BYTES = 1280


class Shape(Enum):
    """What a document's first bytes show it to be."""

    PDF = auto()
    BOOK = auto()
    """A ZIP that opens as an e-book, an Office file or a comic does."""
    PACKAGE = auto()
    """A ZIP that opens with the manifest of an app, an extension or a game's pack."""
    CODE = auto()
    """A ZIP whose first file is a program or a part of one."""
    PICTURES = auto()
    """A ZIP whose first file is a picture that is not named like a page."""
    ARCHIVE = auto()
    """Any other ZIP."""


# After junk, a signature counts only if an object follows it, since a text may well mention one.
_PDF = re.compile(
    rb"\s*%PDF-\d\.\d|.{0,1024}?%PDF-[^\r\n]{0,16}[\r\n]\s*(?:%[^\r\n]*[\r\n]\s*)*+\d+\s+\d+\s+obj", re.DOTALL
)
# This is an entry's header, as far as a plausible length of its name. Only text may come before the first,
# such as a script's stray output: many binary formats hold a ZIP somewhere, and are none.
_ENTRY = rb"PK\x03\x04.{22}(?P<length>[^\0][\0-\x03]|\0[\x01-\x03]).."
_FIRST_ENTRY = re.compile(rb"(?:PK\x07\x08|[^\0-\x08\x0e-\x1f]{0,1024}?)" + _ENTRY, re.DOTALL)
_LATER_ENTRY = re.compile(_ENTRY, re.DOTALL)

# Readers look this far back for a PDF's last line, and for the record that ends a ZIP.
_PDF_TAIL_BYTES = 1024
_ZIP_TAIL_BYTES = 22 + 2**16

_PICTURE = rb"\.(?:jpe?g|png|webp|avif|gif|bmp|heic|jxl|tiff?)"
# The first of these that matches the name of the first file decides.
_FIRST_FILES = {
    Shape.BOOK: rb"""
          mimetype | meta-inf/container\.xml | (?:oebps|ops|epub)/.* | .*\.(?:pdf|epub|cbz|opf|docx|pptx)
        | \[content_types\]\.xml | (?:_rels|docprops|word|ppt|xl)/.* | (?:.*/)?comicinfo\.xml
        | .*\d\.jpe?g | (?:.*/)?(?:(?:p|page|img|image|scan)?[-_\ ]?\d+|cover)%b"""
    % _PICTURE,
    Shape.PACKAGE: rb"""
          androidmanifest\.xml | classes\d*\.dex | resources\.arsc | appxmanifest\.xml | payload/.*\.app/.*
        | meta-inf/(?:com/.*|.*\.(?:mf|sf|rsa|manifest|sig)) | .*\.dist-info/.*
        | (?:[^/]*/)?(?:manifest\.json|pack\.mcmeta|pack_icon\.png|level\.dat)""",
    Shape.CODE: rb".*\.(?:py[cdi]?|class|so|dll|exe|dylib|wasm|js|apk|jar|mcpack)",
    Shape.PICTURES: rb".*" + _PICTURE,
}
_SHAPES = {shape: re.compile(names, re.VERBOSE | re.IGNORECASE) for shape, names in _FIRST_FILES.items()}


def shape_of(start: bytes) -> Shape | None:
    """Return what kind of document begins with these bytes, or None if they begin none."""
    start = start[:DOCUMENT_SNIFF_BYTES]
    if b"PK\x03\x04" in start and (entry := _FIRST_ENTRY.match(start)):
        name = _first_file(start, entry)
        return next((shape for shape, names in _SHAPES.items() if names.fullmatch(name)), Shape.ARCHIVE)
    return Shape.PDF if b"%PDF-" in start and _PDF.match(start) else None


def is_cut_short(document: bytes) -> bool:
    if shape_of(document) is Shape.PDF:
        return b"%%EOF" not in document[-_PDF_TAIL_BYTES:]
    return b"PK\x05\x06" not in document[-_ZIP_TAIL_BYTES:]


def _first_file(start: bytes, entry: re.Match[bytes] | None) -> bytes:
    """Return the name of the first entry that is not a folder, or nothing if none is in sight."""
    while entry:
        name = start[entry.end() : entry.end() + int.from_bytes(entry["length"], "little")]
        if not name.endswith(b"/"):
            return name
        entry = _LATER_ENTRY.search(start, entry.end())
    return b""
