"""Gets Google's closed Edge TPU compiler and runs it."""

import io
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from hearthgate_models.download import checked, download
from hearthgate_models.edgetpu.device import CUSTOM_OPERATOR
from hearthgate_models.errors import ModelError
from hearthgate_models.storage import cache_folder, writing_to

# This is a mirror, because Google's own repository is reported to be closed.
ARCHIVE_URL = (
    "https://github.com/ultralytics/assets/releases/download/v0.0.0/edgetpu-compiler_16.0_amd64.tar.gz"
)
ARCHIVE_SHA256 = "f9a97adbf2ff621d24a91721191264f2abc3c1db31e63d9a266d988f907269ce"
PROGRAM = Path("usr/bin/edgetpu_compiler")
MAX_ARCHIVE_BYTES = 200 * 2**20
# This is long enough for the compiler to run under emulation.
COMPILE_SECONDS = 900
# The log ends with a table whose columns are Operator, Count and Status.
LOG_ROW = re.compile(r"^(\S+) +(\d+) +(\S.*?)\s*$", re.MULTILINE)
MAPPED = "Mapped to Edge TPU"


def pinned_compiler() -> Path:
    """Return the compiler's path, and download it first if it is not in the cache. Raises `ModelError`."""
    if platform.machine() != "x86_64":
        raise ModelError("the compiler runs only on x86-64. Compile on a PC and copy the file to this box")
    folder = cache_folder() / "compiler" / ARCHIVE_SHA256
    with writing_to(folder.parent):
        if not folder.exists():
            draft = folder.with_suffix(".partial")
            shutil.rmtree(draft, ignore_errors=True)
            with tarfile.open(fileobj=io.BytesIO(_download())) as archive:
                # Python has no filter before 3.11.4; the hash has vouched for the archive anyway.
                archive.extraction_filter = getattr(tarfile, "data_filter", None)
                archive.extractall(draft)
            draft.rename(folder)
    return folder / PROGRAM


def compile_network(compiler: Path, network: bytes) -> bytes:
    """Return the compiled network. Raises `ModelError` unless all of it runs on the chip."""
    # This loads NumPy and LiteRT, which only compiling needs.
    from hearthgate_models.builder.compilable import mended

    with tempfile.TemporaryDirectory() as name:
        source = Path(name, "network.tflite")
        source.write_bytes(mended(network))
        try:
            run = subprocess.run(
                [compiler, "-s", "-o", name, source],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=COMPILE_SECONDS,
            )
            if run.returncode:
                raise ModelError(f"the compiler ended with status {run.returncode}: {run.stdout.strip()}")
            _check_all_mapped(Path(name, "network_edgetpu.log").read_text(errors="replace"))
            compiled = Path(name, "network_edgetpu.tflite").read_bytes()
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ModelError(f"compiling with {compiler} failed: {error}") from error
    if CUSTOM_OPERATOR not in compiled:
        raise ModelError("the compiler's output holds no Edge TPU operator")
    return compiled


def _check_all_mapped(log: str) -> None:
    """Check the compiler's log, because its exit status is 0 even when it mapped nothing to the chip."""
    _, _, table = log.partition("Status")
    rows = LOG_ROW.findall(table)
    if not rows:
        raise ModelError("the compiler's log lists no operations")
    unmapped = [f"{count} {name} ({status})" for name, count, status in rows if status != MAPPED]
    if unmapped:
        raise ModelError(f"not every operation runs on the Edge TPU: {'; '.join(unmapped)}")


def _download() -> bytes:
    try:
        content = download(ARCHIVE_URL, MAX_ARCHIVE_BYTES)
    except ModelError as error:
        raise ModelError(f"{error}. Name your own compiler with --compiler") from error
    return checked(content, ARCHIVE_SHA256, complaint="the download is not the pinned compiler")
