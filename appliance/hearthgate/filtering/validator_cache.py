"""What is remembered of files that a device may ask about again without fetching them whole."""

from typing import NamedTuple

from cachetools import LRUCache, TTLCache

from hearthgate.content.sniff import Content

MAX_HARMLESS = 20_000
MAX_STARTS = 2000
START_SECONDS = 600


class FileStart(NamedTuple):
    """A file's first bytes, and what they show it to be."""

    content: Content
    data: bytes


class ValidatorCache:
    """Facts about files, by a hash of their URL, their validator and the model's version.

    A validator is an ETag or a Last-Modified date. Only hashes are kept, so no URL stays in memory.
    """

    def __init__(self) -> None:
        self.harmless: LRUCache[int, bool] = LRUCache(MAX_HARMLESS)
        self.starts: TTLCache[int, FileStart] = TTLCache(MAX_STARTS, START_SECONDS)
