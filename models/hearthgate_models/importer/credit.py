"""What a manifest says of a checkpoint's licence and origin. Nothing is guessed."""

import hashlib
import re

from hearthgate_models.mobilenet_v4.checkpoint import MODEL_CARD_FILE, MissingFileError, Source
from hearthgate_models.mobilenet_v4.config import Config

UNKNOWN_LICENCE = "unknown"
_FRONT_MATTER = re.compile(r"\s*---\s*\n(.*?)^---", re.DOTALL | re.MULTILINE)
# The value is on the key's line, or is a list with an item on each line that follows.
_KEY = r"^{}:(.*(?:\n[ \t]*-.*)*)"
_COMMENT = re.compile(r"\s#.*")
_IDENTIFIER = re.compile(r"\w[\w.+-]*", re.ASCII)


def stated_licence(source: Source) -> str:
    """Return the licence in the header of the checkpoint's README.md. Raises `ModelError`.

    The config may name a licence too, but a fine-tuned network inherits that from its base.
    """
    try:
        readme = source.read(MODEL_CARD_FILE)
    except MissingFileError:
        return UNKNOWN_LICENCE
    header = _FRONT_MATTER.match(readme.decode("utf-8-sig", errors="replace"))
    # A licence that the hub does not list is called "other", and has its name under a key of its own.
    for key in ("license_name", "license"):
        value = re.search(_KEY.format(key), header[1], re.MULTILINE) if header else None
        names = _IDENTIFIER.findall(_COMMENT.sub("", value[1])) if value else []
        if names:
            return ", ".join(names)
    return UNKNOWN_LICENCE


def provenance(source: Source, config: Config, weights: bytes) -> str:
    """Say where the weights came from. Their hash identifies them even after a branch has moved on."""
    digest = hashlib.sha256(weights).hexdigest()
    return f"timm's {config.architecture}, from {source} (weights' SHA-256 {digest}), quantised to int8"
