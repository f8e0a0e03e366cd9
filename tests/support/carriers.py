"""The ways that sites carry a picture inside text."""

import base64
import gzip
import re
import zlib
from urllib.parse import quote

import brotli

from hearthgate.content.codings import zstd


def data_url(data, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def holds_part_of(body, picture):
    """True if any stretch of the picture's base64 is in the body, however its symbols are escaped."""
    return any(run in body for run in re.findall(rb"\w{32}", base64.b64encode(picture)))


def _replacing(characters, spell):
    return lambda url: re.sub(f"[{characters}]", lambda found: spell(ord(found[0])), url)


def _wrapped(separator):
    return lambda url: re.sub(r"([\w+/]{76})(?=[\w+/])", lambda found: found[0] + separator, url)


ESCAPINGS = {
    "none": str,
    "capitals": lambda url: url[:22].upper() + url[22:],
    "parameters": lambda url: url.replace(";base64,", ";charset=utf-8; base64,"),
    "any type": lambda url: url.replace("image/png", "*/*"),
    "odd parameters": lambda url: url.replace(";base64,", ';charset="utf-8";name=é(1).png;base64,\n\n'),
    "json": lambda url: url.replace("/", r"\/"),
    "json twice": lambda url: url.replace("/", r"\\\/"),
    "string in a string": lambda url: url.replace("/", r"\\/").replace("=", r"\\x3d"),
    "hex": _replacing(":/;,+=", r"\x{:02x}".format),
    "unicode": _replacing(":/;,+=", r"\u{:04X}".format),
    "braces": _replacing("/+=", r"\u{{{:x}}}".format),
    "percent": _replacing("+=", "%{:02X}".format),
    "query": lambda url: quote(url, safe=""),
    "query twice": lambda url: quote(quote(url, safe=""), safe=""),
    "decimal entities": _replacing(":/+=", "&#{};".format),
    "hex entities": _replacing(":/;,+=", "&#x{:X};".format),
    "named entities": lambda url: url.replace("/", "&sol;").replace("+", "&plus;").replace("=", "&equals;"),
    "entities twice": _replacing("+", "&amp;#{};".format),
    "entities in json": _replacing("+", r"\u0026#{};".format),
    "css": _replacing(":/;,+", r"\{:x} ".format),
    "css short": _replacing(":/;,+=", r"\{:c}".format),
    "lines": _wrapped("\r\n    "),
    "lines in json": _wrapped(r"\n"),
    "lines in xml": _wrapped("&#10;"),
    "continued lines": _wrapped("\\\n"),
    "spaces": _wrapped(" "),
}


def _gzip(data):
    return gzip.compress(data, mtime=0)


def _in_two(compress):
    return lambda data: compress(data[:5]) + compress(data[5:])


_FULL_GZIP_HEADER = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\2\0\0\0name\0comment\0??"
CODINGS = {
    "gzip": ("gzip", _gzip),
    "two gzip members": ("gzip", _in_two(_gzip)),
    "gzip with a wrong checksum": ("gzip", lambda data: _gzip(data)[:-8] + bytes(8)),
    "gzip with a full header and no end": ("gzip", lambda data: _FULL_GZIP_HEADER + _gzip(data)[10:-8]),
    "deflate": ("deflate", zlib.compress),
    "bare deflate": ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    "brotli": ("br", lambda data: brotli.compress(data, quality=4)),
    "two zstd frames": ("zstd", _in_two(zstd.compress)),
    "stacked": ("GZIP, br", lambda data: brotli.compress(_gzip(data), quality=1)),
    "a name that browsers ignore": ("utf-8", bytes),
}
