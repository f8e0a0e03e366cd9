"""The members of a ZIP file, which is what an EPUB, a CBZ and an Office file are."""

import io
import zipfile
from functools import partial
from itertools import pairwise
from typing import IO

from hearthgate.policy.document_scans import Fault
from hearthgate.scan.document_limits import MAX_MEMBERS
from hearthgate.scan.sandboxed.documents.survey import Part, Survey, UnreadError

_DIRECTORY_ENTRY = b"PK\x01\x02"
_IS_ENCRYPTED = 0x1


def is_archive(data: bytes) -> bool:
    return zipfile.is_zipfile(io.BytesIO(data))


def open_archive(data: bytes, survey: Survey) -> list[Part]:
    """Return an archive's members, none of which has been unpacked. Raises `UnreadError` for a bomb."""
    # zipfile builds its whole list at once, so the entries are counted first.
    survey.count("files", data.count(_DIRECTORY_ENTRY), MAX_MEMBERS)
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = sorted(archive.infolist(), key=lambda member: member.header_offset)
    for member, following in pairwise(members):
        if member.header_offset + member.compress_size >= following.header_offset:
            raise UnreadError(Fault.BOMB, "the files in it overlap")
    survey.unpack(sum(member.file_size for member in members))
    return [
        Part(member.filename, member.file_size, partial(_open, archive, member))
        for member in members
        if member.file_size
    ]


def _open(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.flag_bits & _IS_ENCRYPTED:
        raise UnreadError(Fault.ENCRYPTED, "it needs a password")
    try:
        return archive.open(member)
    except NotImplementedError as error:
        raise UnreadError(Fault.DAMAGED, "it is packed in a way that the box does not know") from error
