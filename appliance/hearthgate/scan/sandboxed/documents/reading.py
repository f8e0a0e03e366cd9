"""Surveying whatever a document holds, by its bytes and not its names, and extracting the sample."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from PIL import Image

from hearthgate.content.data_urls import DataUrl, DataUrlError, DataUrlFinder
from hearthgate.content.documents import DOCUMENT_SNIFF_BYTES, Shape, shape_of
from hearthgate.content.sniff import Content, sniff
from hearthgate.policy.document_scans import Fault, Unread
from hearthgate.scan.document_limits import (
    MAX_DEPTH,
    MAX_DOCUMENT_BYTES,
    MAX_MEMORY_BYTES,
    MAX_PICTURE_BYTES,
    MAX_SAMPLED_BYTES,
)
from hearthgate.scan.protocol import DocumentRead, DocumentStep, PictureFound, StillReading
from hearthgate.scan.sandboxed.documents.archives import is_archive, open_archive
from hearthgate.scan.sandboxed.documents.packages import package_of
from hearthgate.scan.sandboxed.documents.pdfs import Pdf, may_be_pdf
from hearthgate.scan.sandboxed.documents.sampling import FULL_SIZE_SIDE, Candidate, choose
from hearthgate.scan.sandboxed.documents.survey import Part, Survey, UnreadError, within
from hearthgate_models.decode.limits import MAX_MEGAPIXELS, MEGAPIXEL, TOO_LARGE, Size, area, is_too_small
from hearthgate_models.decode.opening import open_image

# A picture's size is looked for this far, which is past a camera's metadata.
HEADER_BYTES = 2**17
TEXT_CHUNK_BYTES = 2**20
REPORT_SECONDS = 0.5
MAX_PLACE_CHARACTERS = 120

# Office files hold TIFFs, which `sniff` takes for pictures only where one is expected.
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
_HUGE_PICTURE = f"it holds a picture of {TOO_LARGE}"


class Reading:
    """One document, from its bytes to its result."""

    def __init__(self, document: bytes) -> None:
        self._document = document
        self._survey = Survey(len(document))
        self._unread: Unread | None = None
        self._extracted = 0

    def steps(self) -> Iterator[tuple[DocumentStep, bytes]]:
        """Yield a sign of life now and then during the survey, and then each picture of the sample."""
        try:
            reported = time.monotonic()
            for _ in self._survey_document(self._document, "", 1):
                if time.monotonic() - reported > REPORT_SECONDS:
                    yield StillReading(), b""
                    reported = time.monotonic()
            yield from self._extract_sample()
        except UnreadError as error:
            self._unread = error.unread

    def result(self) -> DocumentRead:
        is_complete = self._survey.is_complete and self._extracted == len(self._survey.candidates)
        return DocumentRead(self._unread, self._survey.package, is_complete)

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        """Note why one part cannot be read, and go on to the next. Only a bomb ends the reading."""
        try:
            yield
        except UnreadError as error:
            if error.unread.fault is Fault.BOMB:
                raise
            self._unread = self._unread or error.unread
        except MemoryError as error:
            why = f"it cannot be opened within {MAX_MEMORY_BYTES >> 20} MB of memory"
            raise UnreadError(Fault.BOMB, why) from error
        except DataUrlError as error:
            self._unread = self._unread or Unread(Fault.OVER_LIMIT, str(error))
        except Exception:  # zipfile and its decompressors report bad data with a dozen unrelated types.
            self._unread = self._unread or Unread(Fault.DAMAGED, "it is damaged")

    def _extract_sample(self) -> Iterator[tuple[PictureFound, bytes]]:
        sampled_bytes = 0
        for candidate in choose(self._survey.candidates):
            if sampled_bytes > MAX_SAMPLED_BYTES:
                return
            with self._noting_faults():
                picture = candidate.extract()
                sampled_bytes += len(picture)
                self._extracted += 1
                yield PictureFound(_legible(candidate.place), candidate.is_full_size), picture

    def _survey_document(self, data: bytes, place: str, depth: int) -> Iterator[None]:
        """Survey a PDF or an archive, yielding after each page or member.

        One file can be both, and each viewer finds its own. The faults of the less likely one do not count.
        """
        if shape_of(data) is Shape.PDF:
            likely, other, may_be_both = self._survey_pdf, self._survey_archive, is_archive(data)
        else:
            likely, other, may_be_both = self._survey_archive, self._survey_pdf, may_be_pdf(data)
        with self._noting_faults():
            yield from likely(data, place, depth)
        if may_be_both:
            unread = self._unread
            with self._noting_faults():
                yield from other(data, place, depth)
            self._unread = unread

    def _survey_archive(self, data: bytes, place: str, depth: int) -> Iterator[None]:
        members = open_archive(data, self._survey)
        if depth == 1:
            self._survey.package = package_of(members)
        yield from self._survey_parts(members, place, depth + 1)

    def _survey_pdf(self, data: bytes, place: str, depth: int) -> Iterator[None]:
        pdf = Pdf(data, place, self._survey)
        for index in self._survey.in_time(range(pdf.page_count)):
            with self._noting_faults():
                pdf.survey_page(index)
            yield
        self._survey.candidates += pdf.candidates()
        yield from self._survey_parts(pdf.attachments(), place, depth + 1)

    def _survey_parts(self, parts: Sequence[Part], outer: str, depth: int) -> Iterator[None]:
        """Take pictures first, then documents, then text, so that what is slow cannot use up their time."""
        documents, texts = [], []
        for part in self._survey.in_time(parts):
            with self._noting_faults():
                opening = part.read(DOCUMENT_SNIFF_BYTES)
                content = sniff(opening, picture_expected=opening.startswith(_TIFF_SIGNATURES))
                if content is Content.PICTURE:
                    self._add_picture(part, within(outer, part.name))
                elif shape_of(opening):
                    documents.append(part)
                elif content is Content.TEXT:
                    texts.append(part)
            yield
        for part in self._survey.in_time(documents):
            with self._noting_faults():
                _check_depth(depth)
                self._survey.hold(part.size)
                document = _whole(part, MAX_DOCUMENT_BYTES)
                yield from self._survey_document(document, within(outer, part.name), depth)
        for part in self._survey.in_time(texts):
            with self._noting_faults():
                yield from self._survey_text(part, within(outer, part.name), depth)

    def _add_picture(self, part: Part, place: str) -> None:
        size = _size_of(part.read(HEADER_BYTES))
        if area(size) > MAX_MEGAPIXELS * MEGAPIXEL:
            raise UnreadError(Fault.BOMB, _HUGE_PICTURE)
        if not is_too_small(size):
            self._survey.candidates.append(Candidate(place, size, partial(_whole, part, MAX_PICTURE_BYTES)))

    def _survey_text(self, part: Part, place: str, depth: int) -> Iterator[None]:
        """Survey the data URLs in a chapter, a drawing or a style sheet."""
        finder = DataUrlFinder()
        is_last = False
        with part.open() as text:
            while not is_last and self._survey.has_time():
                chunk = text.read(TEXT_CHUNK_BYTES)
                is_last = len(chunk) < TEXT_CHUNK_BYTES
                found = finder.feed(chunk, last=is_last)
                if payloads := [Part.holding("", url.payload) for url in found if isinstance(url, DataUrl)]:
                    # The text is no level of its own.
                    _check_depth(depth - 1)
                    self._survey.hold(sum(payload.size for payload in payloads))
                    yield from self._survey_parts(payloads, place, depth + 1)
                yield


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise UnreadError(Fault.BOMB, f"it has files within files, over {MAX_DEPTH} deep")


def _whole(part: Part, limit: int) -> bytes:
    if part.size > limit:
        raise UnreadError(Fault.OVER_LIMIT, f"it holds a file of over {limit >> 20} MB")
    return part.read(part.size)


def _size_of(header: bytes) -> Size:
    """Return a picture's size. One whose header does not tell is taken to be at full size."""
    try:
        return open_image(header).size
    except Image.DecompressionBombError as error:
        raise UnreadError(Fault.BOMB, _HUGE_PICTURE) from error
    except Exception:  # The decoders report bad data with a dozen unrelated types.
        return FULL_SIZE_SIDE, FULL_SIZE_SIDE


def _legible(place: str) -> str:
    """Return the end of a place, without the control characters that a member's name may have."""
    return "".join(filter(str.isprintable, place[-MAX_PLACE_CHARACTERS:]))
