"""Fetching a list and swapping it in. Any failure leaves the last good copy in force."""

import asyncio
import hashlib
import os
import ssl
import tempfile
from array import array
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import aiohttp
import certifi
import numpy as np
import webencodings
from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.files import write_whole
from hearthgate.lists.syntax import Skip, read_list
from hearthgate.store import subscriptions
from hearthgate.store.name_index import index_entry
from hearthgate.store.subscriptions import Loaded, Subscription

MAX_LIST_BYTES = 256 * 2**20
DOWNLOAD_SECONDS = 300
_PIECE_BYTES = 2**20


def update_list(db: Database, state_dir: Path, subscription: Subscription) -> Loaded:
    try:
        loaded = compile_list(subscription.source, state_dir)
    except UserError as error:
        subscriptions.record_failure(db, subscription.id, str(error))
        raise
    subscriptions.record_success(db, state_dir, subscription.id, loaded)
    return loaded


def compile_list(source: str, state_dir: Path) -> Loaded:
    """Write the list's index, named by its content so that none in use is overwritten."""
    try:
        with tempfile.TemporaryFile() if subscriptions.is_remote(source) else Path(source).open("rb") as file:
            if subscriptions.is_remote(source):
                asyncio.run(_download(source, file))
                file.seek(0)
            _check_size(os.fstat(file.fileno()).st_size)
            entries, skipped = array("Q"), Counter[Skip]()
            exceptions = 0
            for domain, is_exception in read_list(_lines(file), skipped):
                entries.append(index_entry(domain, is_exception))
                exceptions += is_exception
        if len(entries) == exceptions:
            raise UserError("it holds no domains")
        index = np.unique(np.frombuffer(entries, np.uint64))
        path = subscriptions.index_folder(state_dir) / hashlib.sha256(index.data).hexdigest()[:32]
        write_whole(path, index.data)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise UserError(f"it could not be downloaded: {str(error) or 'timed out'}") from error
    except OSError as error:
        raise UserError(str(error.strerror).lower()) from error
    listed = int(np.count_nonzero(index < 1 << 63))
    return Loaded(path.name, listed, len(index) - listed, dict(skipped.items()))


def _lines(file: BinaryIO) -> Iterator[str]:
    pieces, _ = webencodings.iter_decode(iter(lambda: file.read(_PIECE_BYTES), b""), "utf-8")
    rest = ""
    for piece in pieces:
        *lines, rest = f"{rest}{piece}.".splitlines()
        rest = rest[:-1]
        if len(rest) > _PIECE_BYTES:
            raise UserError("it is not a text file")
        yield from lines
    yield rest


async def _download(url: str, file: BinaryIO) -> None:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    timeout = aiohttp.ClientTimeout(total=DOWNLOAD_SECONDS, sock_connect=20)
    async with aiohttp.ClientSession(timeout=timeout) as session, session.get(url, ssl=context) as response:
        if response.status != 200:
            raise UserError(f"the server answered {response.status} {response.reason}")
        _check_size(response.content_length or 0)
        async for piece in response.content.iter_any():
            file.write(piece)
            _check_size(file.tell())


def _check_size(size: int) -> None:
    if size > MAX_LIST_BYTES:
        raise UserError(f"it is over {MAX_LIST_BYTES >> 20} MB")
