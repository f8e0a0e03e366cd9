"""Fetching a list and swapping it in. Any failure leaves the last good copy in force."""

import asyncio
import socket
import ssl
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from http import HTTPStatus
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import aiohttp
import certifi
import webencodings

from hearthgate.errors import UserError
from hearthgate.lists.contents import MAX_EXCEPTIONS, Contents
from hearthgate.lists.notices import MAX_NOTICE_LINES, is_notice
from hearthgate.lists.syntax import Skipped, read_list
from hearthgate.policy.category_sources import mirrors_of
from hearthgate.policy.domains import with_superdomains
from hearthgate.policy.pattern_set import PatternSet
from hearthgate.store.connection import folder_lock
from hearthgate.store.database import Database
from hearthgate.store.household import lists
from hearthgate.store.household.domain_index import DomainIndex, index_name
from hearthgate.store.household.lists import ListKind, LoadedList, Subscription
from hearthgate_models.files import atomic_write

MAX_LIST_BYTES = 256 * 2**20
MAX_LINE_LENGTH = 2**20
DOWNLOAD_SECONDS = 300
CONNECT_SECONDS = 20
SILENCE_SECONDS = 60
COLLAPSE_FACTOR = 20
SAMPLES = 8
_PIECE_BYTES = 2**16


def update_lists(
    db: Database, state_dir: Path, subscriptions: Sequence[Subscription]
) -> Iterator[Subscription]:
    """Load lists again, all at once so that none waits for another's server, and record each outcome.

    Each list is yielded as it then stands, unless it has been removed or given another source meanwhile.
    """
    with ThreadPoolExecutor(len(subscriptions) or 1) as threads:
        updates = {
            threads.submit(_from_first_good_mirror, subscription, state_dir): subscription
            for subscription in subscriptions
        }
        for update in as_completed(updates):
            subscription = updates[update]
            if not _as_stored(db, subscription):
                continue
            try:
                lists.record_success(db, state_dir, subscription.key, update.result())
            except UserError as error:
                lists.record_failure(db, subscription.key, str(error))
            if stored := _as_stored(db, subscription):
                yield stored


def _as_stored(db: Database, subscription: Subscription) -> Subscription | None:
    wanted = subscription.key, subscription.source
    return next((each for each in lists.lists_in_use(db) if (each.key, each.source) == wanted), None)


def _from_first_good_mirror(subscription: Subscription, state_dir: Path) -> LoadedList:
    """Try each of a list's mirrors in turn. If all fail, raise the first one's `UserError`."""
    errors = []
    for source in mirrors_of(subscription.source):
        try:
            loaded = compile_list(source, state_dir, subscription.loaded)
            check_kind(loaded, subscription.kind)
            _reject_collapse(subscription, loaded)
        except UserError as error:
            errors.append(error)
        else:
            return loaded
    raise errors[0]


def _reject_collapse(subscription: Subscription, loaded: LoadedList) -> None:
    """Raise `UserError` if a download is a fraction of the last one, as a server's error text would be."""
    before = subscription.loaded.entries if subscription.loaded else 0
    if lists.is_remote(subscription.source) and loaded.entries < before // COLLAPSE_FACTOR:
        remedy = "remove it and add it again" if subscription.id else "set the category's source again"
        raise UserError(
            f"it has shrunk from {before:,} sites to {loaded.entries:,}. To take it anyway, {remedy}"
        )


def check_kind(loaded: LoadedList, kind: ListKind) -> None:
    """Raise `UserError` if a list cannot be a list of this kind."""
    if kind is ListKind.EXCEPTIONS and loaded.names + loaded.exceptions > MAX_EXCEPTIONS:
        raise UserError(f"it has over {MAX_EXCEPTIONS:,} exceptions")
    if kind is not ListKind.EXCEPTIONS and loaded.has_only_exceptions:
        raise UserError("it holds only exceptions. To use them, add it again as a list of exceptions")


def compile_list(source: str, state_dir: Path, good_copy: LoadedList | None = None) -> LoadedList:
    """Read a list and write its index, or raise `UserError` with the reason.

    The file is named after its contents, so that an index which is in use is never changed.
    """
    try:
        # Downloads may overlap, but there is memory for compiling only one list at a time.
        with _opened(source) as file, folder_lock(lists.index_folder(state_dir)):
            return _compile(file, state_dir, good_copy)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise UserError(f"it could not be downloaded, because {_why_not_downloaded(error)}") from error
    except OSError as error:
        raise UserError(str(error.strerror).lower()) from error


def _compile(file: BinaryIO, state_dir: Path, good_copy: LoadedList | None) -> LoadedList:
    lines = _lines(file)
    first_lines = list(islice(lines, MAX_NOTICE_LINES))
    skipped = Skipped()
    contents = Contents(read_list(chain(first_lines, lines), skipped))
    if not contents:
        first = next(iter(skipped.lines), None)
        why = f" (line {first.number} was skipped, because {first.reason})" if first else ""
        raise UserError(f"it holds no domains{why}")
    is_all_new = good_copy is not None and not _keeps_any_of(contents, good_copy, state_dir)
    if is_notice(first_lines, skipped, len(contents), is_all_new=is_all_new):
        raise UserError("it reads as a notice, not a list, so the list may have moved or closed")
    path = lists.index_folder(state_dir) / index_name(contents.index.data)
    atomic_write(path, contents.index.data)
    return LoadedList(
        path.name,
        contents.names,
        contents.exceptions,
        dict(skipped.counts.items()),
        _samples(contents, DomainIndex(path)),
        contents.patterns,
        contents.marks,
        skipped.lines,
    )


def _keeps_any_of(contents: Contents, good_copy: LoadedList, state_dir: Path) -> bool:
    """Whether one of a list's patterns, or of its first few domains, is in the last good copy too."""
    index = DomainIndex(lists.index_folder(state_dir) / good_copy.file)
    keeps_domain = any(index.strength([listed.domain], listed.is_exception) for listed in contents.first)
    return keeps_domain or not set(contents.patterns).isdisjoint(good_copy.patterns)


def _samples(contents: Contents, index: DomainIndex) -> list[str]:
    """Return a few domains that the list blocks, and that none of its patterns could take back."""
    exceptions = PatternSet((None, line) for line in contents.patterns if line.startswith("@@"))
    candidates = (with_superdomains(listed.domain) for listed in contents.first)
    blocked = [
        domains[0] for domains in candidates if index.covers(domains) and not exceptions.matching(domains)
    ]
    return blocked[:SAMPLES]


def _why_not_downloaded(error: Exception) -> str:
    """Give the cause in a parent's words. The library's own text is full of its internals."""
    match error:
        case TimeoutError():
            return "its server took too long to answer"
        case aiohttp.ClientConnectorCertificateError():
            return "its server's certificate is not trusted, or the box's clock is wrong"
        case aiohttp.ClientSSLError():
            return "its server would not make a secure connection"
        case aiohttp.ClientConnectorError(os_error=socket.gaierror()):
            return "its server's name was not found, or the box has no internet"
        case aiohttp.ClientConnectorError():
            return "its server could not be reached"
        case aiohttp.InvalidURL() | aiohttp.TooManyRedirects():
            return "its address leads nowhere"
        case _:
            return "its server broke off, or sent something unreadable"


@contextmanager
def _opened(source: str) -> Iterator[BinaryIO]:
    if lists.is_remote(source):
        with tempfile.TemporaryFile() as download:
            asyncio.run(_download(source, download))
            download.seek(0)
            yield download
        return
    path = Path(source)
    if path.exists() and not path.is_file():  # a pipe or a device may never end
        raise UserError("it is not a file")
    _check_size(path.stat().st_size)
    with path.open("rb") as file:
        yield file


def _lines(file: BinaryIO) -> Iterator[str]:
    """The lines of a file in UTF-8, or in whichever encoding its byte order mark names."""
    pieces, _ = webencodings.iter_decode(iter(lambda: file.read(_PIECE_BYTES), b""), "utf-8")
    rest = ""
    for piece in pieces:
        if "\0" in piece:  # the noise in an archive or a picture can pass for a few domains
            raise UserError("it is not a text file")
        # The added dot makes the last item the unfinished line, even when the piece ends in a line break.
        *lines, rest = f"{rest}{piece}.".splitlines()
        rest = rest[:-1]
        if len(lines[0] if lines else rest) > MAX_LINE_LENGTH:
            raise UserError(f"it has a line of over {MAX_LINE_LENGTH:,} characters")
        yield from lines
    yield rest


async def _download(url: str, file: BinaryIO) -> None:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    timeout = aiohttp.ClientTimeout(
        total=DOWNLOAD_SECONDS, sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS
    )
    async with aiohttp.ClientSession(timeout=timeout) as session, session.get(url, ssl=context) as response:
        if response.status != 200:
            is_gone = response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
            what = "has no list at that address" if is_gone else "would not send it"
            raise UserError(f"its server {what} (error {response.status})")
        _check_size(response.content_length or 0)
        async for piece in response.content.iter_any():
            file.write(piece)
            _check_size(file.tell())


def _check_size(size: int) -> None:
    if size > MAX_LIST_BYTES:
        raise UserError(f"it is over {MAX_LIST_BYTES >> 20} MB")
