"""The words by which people are told a picture's score."""

from enum import StrEnum


class Grade(StrEnum):
    """A band of scores. A grade arrives from the model as a plain string, so compare it with `==`."""

    SAFE = "safe"
    """Every zone passes the picture."""
    QUESTIONABLE = "questionable"
    """Only the untrusted zone blocks the picture."""
    RACY = "racy"
    EXPLICIT = "explicit"
