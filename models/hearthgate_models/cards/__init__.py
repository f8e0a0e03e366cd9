"""The test cards: three harmless abstract patterns that the default model takes for unsafe, and a plain one.

They show that pictures reach the model and that blocking works. They say nothing about its catch rate.
"""

from importlib.resources import files

UNSAFE_CARDS = ("explicit", "racy", "drawn")
SET_UP_CARD = "explicit"
NAMES = (*UNSAFE_CARDS, "plain")


def card(name: str) -> bytes:
    """Return a test card as a 224 x 224 PNG. Raises `ValueError` for an unknown name."""
    if name not in NAMES:
        raise ValueError(f"there is no card named {name!r}; choose from {', '.join(NAMES)}")
    return files(__name__).joinpath(f"{name}.png").read_bytes()
