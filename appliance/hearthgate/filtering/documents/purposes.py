"""Telling a ZIP that is something to read from software, which must not be held up.

A name or a Content-Type alone proves nothing, since anyone can rename a file. So the answer rests on who
asks, which a page's script cannot disguise, and on the first bytes.
"""

import re
from email.message import Message
from enum import Enum, auto
from urllib.parse import unquote

from hearthgate.content.documents import Shape
from hearthgate.filtering.requesters import is_for_script
from hearthgate.http.messages import Headers, Request
from hearthgate.policy.catalogue import look_up

MAX_NAME_LENGTH = 80

# These save whatever a person tells them to. Android's download manager does so for browsers.
_TOOL = re.compile(r"$|curl/|wget|aria2|httpie|python-(?:urllib|requests|httpx)|androiddownloadmanager", re.I)
_BOOK_LABEL = re.compile(r"\.(?:pdf|epub|cbz|docx|pptx|xlsx|od[tps]) |epub|comicbook|cbz|officedoc|opendoc")
_PACKAGE_LABEL = re.compile(
    r"\.(?:x?apk|apks|aab|obb|ipa|ipsw|jar|whl|xpi|vsix|nupkg|(?:appx|msix)(?:bundle)?|mc(?:pack|addon|world)"
    r"|mctemplate|mrpack) |android\.package-archive|java-archive|x-xpinstall|msix|appx"
)


class Purpose(Enum):
    """What a file is taken to be for, which says how it is treated."""

    READING = auto()
    """It is scanned. It is refused if it is too large for that, or if documents are blocked."""
    ARCHIVE = auto()
    """The same, except that it passes if it is too large."""
    ASSETS = auto()
    """It may be a game's, so it is scanned even if documents are blocked, and passes if it is too large."""
    SOFTWARE = auto()
    """It is not held at all."""

    @property
    def can_be_switched_off(self) -> bool:
        return self in (Purpose.READING, Purpose.ARCHIVE)


class _Requester(Enum):
    BROWSER = auto()
    """A browser shows the file or saves it."""
    SCRIPT = auto()
    """A page's script reads it, as a comic reader does, and as a game does."""
    TOOL = auto()
    """A downloader, or a program that does not say what it is."""
    APP = auto()
    """Any other program: a store, an updater, a package manager or a game."""


def purpose_of(shape: Shape, host: str, request: Request, response_headers: Headers) -> Purpose:
    if shape is Shape.PDF:
        return Purpose.READING
    requester = _requester(request.headers)
    label = f"{file_name(request, response_headers)} {response_headers.get('Content-Type', '')}".lower()
    is_called_package = bool(_PACKAGE_LABEL.search(label))
    if requester is _Requester.APP and (is_called_package or look_up(host).never_intercept):
        # Microsoft's packages open as its Office files do.
        return Purpose.SOFTWARE
    if shape is Shape.BOOK or _BOOK_LABEL.search(label):
        return Purpose.READING
    match requester:
        case _Requester.APP:
            is_software = True
        case _Requester.TOOL:
            is_software = shape is Shape.PACKAGE or (is_called_package and shape is not Shape.PICTURES)
        case _Requester.BROWSER:
            is_software = is_called_package and shape in (Shape.PACKAGE, Shape.CODE)
        case _Requester.SCRIPT:
            return Purpose.ASSETS
    if is_software:
        return Purpose.SOFTWARE
    if shape is Shape.PICTURES:
        return Purpose.READING
    return Purpose.ASSETS if is_called_package or shape is Shape.PACKAGE else Purpose.ARCHIVE


def inline_purpose(shape: Shape) -> Purpose:
    """A data URL is read by its page."""
    return Purpose.READING if shape in (Shape.PDF, Shape.BOOK) else Purpose.ASSETS


def file_name(request: Request, response_headers: Headers) -> str:
    """Return the name under which a browser would save a response, fit to be shown."""
    disposition = response_headers.get("Content-Disposition", "")
    message = Message()
    message["Content-Disposition"] = disposition.encode(errors="replace").decode()
    name = message.get_filename() or unquote(request.target.partition("?")[0].rpartition("/")[2])
    return "".join(filter(str.isprintable, name))[-MAX_NAME_LENGTH:]


def is_download_link(headers: Headers) -> bool:
    """Whether a browser will save the response whatever it is, as it does for `<a download>`."""
    return headers.get("Sec-Fetch-Mode") == "navigate" and headers.get("Sec-Fetch-Dest") == "empty"


def _requester(headers: Headers) -> _Requester:
    agent = headers.get("User-Agent", "")
    if "Sec-Fetch-Dest" in headers or "Origin" in headers or "Mozilla/" in agent:
        is_script = is_for_script(headers) and not is_download_link(headers)
        return _Requester.SCRIPT if is_script else _Requester.BROWSER
    return _Requester.TOOL if _TOOL.match(agent) else _Requester.APP
