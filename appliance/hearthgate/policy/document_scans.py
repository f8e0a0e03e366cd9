"""What is found in a document, before anything is decided."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from hearthgate.policy.scans import Scored


class Fault(StrEnum):
    """Why some or all of a document was not read."""

    ENCRYPTED = "encrypted"
    """It needs a password. A PDF that only restricts printing or copying does not."""
    DAMAGED = "damaged"
    OVER_LIMIT = "over-limit"
    """It, or something in it, is larger than the box can hold."""
    BOMB = "bomb"
    """It unpacks, nests or repeats beyond reason."""
    SCANNER_FAILED = "scanner-failed"
    """The fault is the box's, so another try may succeed."""


class Unread(NamedTuple):
    """A fault, and its cause as a clause, such as "it needs a password"."""

    fault: Fault
    why: str


class Package(StrEnum):
    """A kind of archive that is installed or run, and not looked at."""

    ANDROID = "Android app"
    APPLE = "Apple app"
    WINDOWS = "Windows app"
    JAVA = "Java program"
    PYTHON = "Python package"
    EXTENSION = "extension"
    GAME = "game pack"


class DocumentPicture(NamedTuple):
    """One scored picture of a document."""

    id: str
    """Its id as a picture, under which `RecentPictures` has its thumbnail if some zone would block it."""
    place: str
    """Such as "page 3" or "maths.pdf, page 3". A member's name is the document's own text."""
    is_full_size: bool
    scan: Scored


@dataclass(frozen=True, slots=True)
class DocumentScan:
    """What was found in a document. It is the same for every device.

    It may have both pictures and a fault, so that one locked or broken member cannot hide the others.
    """

    pictures: Sequence[DocumentPicture] = ()
    unread: Unread | None = None
    package: Package | None = None
    """What its members say that it is. Anyone can add such members, so its pictures are still judged."""
    is_complete: bool = True
    """False if the budget left some pages or pictures out."""
    is_lasting: bool = True
    """False if the reading broke off. The box may have been the cause, so such a scan is not remembered."""
