"""Downloading one file, with a limit on its size, and checking its hash."""

import hashlib
import http.client
import io
import sys
import urllib.request

import click

from hearthgate_models.errors import DownloadError, ModelError

CHUNK_BYTES = 2**16
SILENCE_TIMEOUT_SECONDS = 30


def download(url: str, max_bytes: int) -> bytes:
    """Return a file, showing progress on standard error. Raises `ModelError`. The caller checks its hash."""
    name = url.rpartition("/")[2]
    content = io.BytesIO()
    try:
        with urllib.request.urlopen(url, timeout=SILENCE_TIMEOUT_SECONDS) as response:
            length = response.length or max_bytes
            with click.progressbar(length=length, label=f"Downloading {name}", file=sys.stderr) as progress:
                while chunk := response.read(CHUNK_BYTES):
                    content.write(chunk)
                    progress.update(len(chunk))
                    if content.tell() > max_bytes:
                        raise ModelError(f"{name} is larger than {max_bytes:,} bytes")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise DownloadError(f"cannot download {url}: {error}") from error
    return content.getvalue()


def checked(content: bytes, *pinned: str, complaint: str) -> bytes:
    """Return content whose SHA-256 is one of `pinned`. Otherwise raise `ModelError` with the complaint."""
    found = hashlib.sha256(content).hexdigest()
    if found not in pinned:
        raise ModelError(f"{complaint}: its SHA-256 is {found}")
    return content
