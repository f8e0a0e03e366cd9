"""Telling an app, an extension or a game's data from a document, by an archive's members."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hearthgate.policy.document_scans import Package
from hearthgate.scan.sandboxed.documents.survey import Part

_OPENING_BYTES = 16


class _Member(NamedTuple):
    """A member that a package has: patterns for its whole name, and for its first bytes."""

    name: str
    opening: bytes = b""


_JSON = rb"(?:\xef\xbb\xbf)?\s*[{/]"
_ZIP = rb"PK\x03\x04"
# A package has every member of one row. The first row that fits decides.
_SIGNS = (
    (Package.ANDROID, _Member(r"AndroidManifest\.xml", rb"\x03\0\x08\0"), _Member(r".*\.(dex|arsc|so)")),
    (Package.ANDROID, _Member(r".*\.apk", _ZIP), _Member(r"(manifest|info)\.json|toc\.pb")),
    (Package.APPLE, _Member(r".*\.app/(Contents/)?Info\.plist"), _Member(r".*\.app/.*/CodeResources")),
    (Package.WINDOWS, _Member(r"AppxBlockMap\.xml"), _Member(r".*Appx(Bundle)?Manifest\.xml")),
    (Package.JAVA, _Member(r"META-INF/MANIFEST\.MF"), _Member(r".*\.class", rb"\xca\xfe\xba\xbe")),
    (Package.PYTHON, _Member(r".*\.dist-info/WHEEL", b"Wheel-Version"), _Member(r".*\.dist-info/RECORD")),
    (Package.EXTENSION, _Member(r"manifest\.json", _JSON), _Member(r".*\.js")),
    (Package.EXTENSION, _Member(r"extension\.vsixmanifest"), _Member(r"\[Content_Types\]\.xml")),
    # These are Minecraft's two editions, Scratch, LÖVE, and the Quake family.
    (Package.GAME, _Member(r"pack\.mcmeta", _JSON), _Member(r"(assets|data)/.*")),
    (Package.GAME, _Member(r"(.*/)?manifest\.json", _JSON), _Member(r"(.*/)?pack_icon\.png")),
    (Package.GAME, _Member(r"project\.json", _JSON), _Member(r"[0-9a-f]{32}\.\w+")),
    (Package.GAME, _Member(r"main\.lua"), _Member(r"conf\.lua")),
    (Package.GAME, _Member(r".*\.(bsp|md3)", rb"IBSP|IDP3"), _Member(r"(textures|models|scripts)/.*")),
    (Package.GAME, _Member(r"(textures|models)/.*\.(tga|dds)"), _Member(r"(textures|models)/.*\.(jpg|png)")),
    (Package.WINDOWS, _Member(r".*\.exe", b"MZ"), _Member(r".*\.dll", b"MZ")),
)


def package_of(parts: Sequence[Part]) -> Package | None:
    for package, *members in _SIGNS:
        if all(_has(parts, member) for member in members):
            return package
    return None


def _has(parts: Sequence[Part], member: _Member) -> bool:
    has_name = re.compile(member.name).fullmatch
    # Only the end of a name is matched, since one may be 64 KB long.
    first = next((part for part in parts if has_name(part.name[-200:])), None)
    if first is None:
        return False
    try:
        return bool(re.match(member.opening, first.read(_OPENING_BYTES)))
    except Exception:  # The survey meets this member again, and notes its fault then.
        return False
