"""How Review, access requests and the store know one document, and how far a parent's yes to it reaches.

A yes to a document that was refused for its pictures, or could not be checked, passes it unchecked for
everyone whose documents are not blocked. A yes to one that a profile's setting refused is *personal*: it
lifts that setting for that document and that person, and the document is still scanned.
"""

import hashlib
from typing import NamedTuple

from hearthgate.policy.people import Device

DOCUMENT_ID_PREFIX = "document-"
_PERSONAL_PREFIX = f"{DOCUMENT_ID_PREFIX}own-"
_ID_DIGITS = 32
# A site may make a file anew for each download, so for this long a yes also covers the file's address.
NEW_COPY_SECONDS = 3600


class PassedDocument(NamedTuple):
    """Where a document that a parent let through came from, and when the parent did so."""

    host: str
    time: float
    owner: str
    """Who had been refused it. That matters only if the pass is personal."""
    name: str = ""
    """Its file name, by which a parent tells one pass from another."""

    def covers_new_copies(self, now: float) -> bool:
        return 0 <= now - self.time < NEW_COPY_SECONDS


def document_id(*facts: object) -> str:
    """Return the id of the document that these facts describe."""
    return DOCUMENT_ID_PREFIX + _digits(facts)


def personal_id(device: Device, shared_id: str) -> str:
    """Return the id under which a document is let through for the owner of this device alone."""
    owner = device.profile.history_key if device.has_owner else device.id
    return _PERSONAL_PREFIX + _digits((owner, shared_id))


def is_personal(some_id: str) -> bool:
    return some_id.startswith(_PERSONAL_PREFIX)


def pass_in_words(some_id: str, owner: str) -> str:
    """Say for whom a pass loosens what."""
    if is_personal(some_id):
        return f"this one document opens for {owner} if its pictures pass the check"
    return "this one document opens unchecked for everyone whose documents are not blocked"


def new_copies_in_words(some_id: str) -> list[str]:
    """Say what a yes covers besides the document itself. A personal pass covers nothing more."""
    if is_personal(some_id):
        return []
    return ["For the first hour, whoever was refused it can also open a new copy from the same address."]


def _digits(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:_ID_DIGITS]
