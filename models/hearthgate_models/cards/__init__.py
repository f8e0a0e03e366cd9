"""Harmless abstract patterns that the default model mistakes for unsafe pictures, and a plain one."""

from importlib.resources import files

UNSAFE_CARDS = ("explicit", "racy", "drawn")
NAMES = (*UNSAFE_CARDS, "plain")


def card(name: str) -> bytes:
    """Return a test card as a 224 x 224 PNG."""
    if name not in NAMES:
        raise ValueError(f"there is no card named {name!r}; choose from {', '.join(NAMES)}")
    return files(__name__).joinpath(f"{name}.png").read_bytes()
