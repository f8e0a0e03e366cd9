"""Gets Google's closed Edge TPU compiler and runs it.

Its `edgetpu_compiler` is a shell script. The program is in a folder beside that, with its own loader and C
library, so an emulator needs nothing else of an x86-64 system.
"""

import io
import os
import re
import signal
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hearthgate_models.download import checked, download
from hearthgate_models.edgetpu.obstacles import CompileError, Obstacle, emulator
from hearthgate_models.errors import ModelError
from hearthgate_models.files import atomic_write
from hearthgate_models.storage import cache_folder

# This is a mirror, because Google's own repository is reported to be closed.
ARCHIVE_URL = (
    "https://github.com/ultralytics/assets/releases/download/v0.0.0/edgetpu-compiler_16.0_amd64.tar.gz"
)
ARCHIVE_SHA256 = "f9a97adbf2ff621d24a91721191264f2abc3c1db31e63d9a266d988f907269ce"
PROGRAM = Path("usr/bin/edgetpu_compiler")
LOADER = "ld-linux-x86-64.so.2"
MAX_ARCHIVE_BYTES = 200 * 2**20
# This allows for emulation at the lowest priority. hearthgate-compiler@.service allows a little longer.
COMPILE_SECONDS = 1800
# An error quotes this much of the end of what the compiler printed.
MAX_QUOTED_BYTES = 600
# The log ends with a table whose columns are Operator, Count and Status.
LOG_ROW = re.compile(r"^(\S+) +(\d+) +(\S.*?)\s*$", re.MULTILINE)
MAPPED = "Mapped to Edge TPU"


def archive_path() -> Path:
    return cache_folder() / "compiler" / f"{ARCHIVE_SHA256}.tar.gz"


def cached_archive() -> bytes | None:
    """Return the pinned compiler's archive, or None if the cache has no whole copy."""
    with suppress(OSError, ModelError):
        return _checked(archive_path().read_bytes())
    return None


def download_archive() -> bytes:
    """Return the pinned compiler's archive, and keep it in the cache. Raises `CompileError`."""
    try:
        archive = _checked(download(ARCHIVE_URL, MAX_ARCHIVE_BYTES))
    except ModelError as error:
        raise CompileError(Obstacle.DOWNLOAD, str(error)) from error
    atomic_write(archive_path(), archive, private=False)
    return archive


def compile_with_archive(archive: bytes, network: bytes) -> bytes:
    """Unpack the compiler for one run, and return the compiled network. Raises `CompileError`."""
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            # Python has no filter before 3.11.4; the hash has vouched for the archive anyway.
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(folder)
        program = folder / PROGRAM
        (_bundle_of(program) / LOADER).chmod(0o700)
        return compile_network(program, network)


def compile_network(compiler: Path, network: bytes) -> bytes:
    """Return the compiled network. Raises `CompileError` unless all of it runs on the chip."""
    # This loads NumPy and LiteRT, which only compiling needs.
    from hearthgate_models.builder.compilable import mended

    with tempfile.TemporaryDirectory() as name:
        source = Path(name, "network.tflite")
        source.write_bytes(mended(network))
        try:
            _run([*_command(compiler), "-s", "-o", name, source], Path(name))
            _check_all_mapped(Path(name, "network_edgetpu.log").read_text(errors="replace"))
            return Path(name, "network_edgetpu.tflite").read_bytes()
        except OSError as error:
            raise CompileError(Obstacle.COMPILER, f"compiling with {compiler} failed: {error}") from error


def _command(compiler: Path) -> list[str | Path]:
    """Return the start of the command. A compiler that is not laid out like Google's is run as it is."""
    bundle = _bundle_of(compiler)
    if not (bundle / LOADER).exists():
        return [compiler]
    program: list[str | Path] = [bundle / LOADER, "--library-path", bundle, bundle / compiler.name]
    if prefix := emulator():
        # The compiler gives up by itself after 180 s, which is too soon under emulation.
        return [*prefix, *program, "--timeout_sec", str(2 * COMPILE_SECONDS)]
    return program


def _bundle_of(compiler: Path) -> Path:
    return compiler.with_name(f"{compiler.name}_bin")


def _run(command: Sequence[str | Path], folder: Path) -> None:
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=folder, process_group=0
        ) as process,
    ):
        try:
            status = process.wait(COMPILE_SECONDS)
        except subprocess.TimeoutExpired:
            message = f"the compiler was stopped after {COMPILE_SECONDS} s"
            raise CompileError(Obstacle.TOO_SLOW, message) from None
        finally:
            # The compiler does its work in a second process, which must not outlive it.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(max(0, output.seek(0, os.SEEK_END) - MAX_QUOTED_BYTES))
        printed = " ".join(output.read().decode(errors="replace").split())
    if status:
        obstacle = Obstacle.NO_MEMORY if status == -signal.SIGKILL else Obstacle.COMPILER
        raise CompileError(obstacle, f"the compiler ended with status {status}: {printed}")


def _check_all_mapped(log: str) -> None:
    """Check the compiler's log, because its exit status is 0 even when it mapped nothing to the chip."""
    _, _, table = log.partition("Status")
    rows = LOG_ROW.findall(table)
    if not rows:
        raise CompileError(Obstacle.COMPILER, "the compiler's log lists no operations")
    unmapped = [f"{count} {name} ({status})" for name, count, status in rows if status != MAPPED]
    if unmapped:
        message = f"not every operation runs on the Edge TPU: {'; '.join(unmapped)}"
        raise CompileError(Obstacle.UNSUITABLE, message)


def _checked(archive: bytes) -> bytes:
    return checked(archive, ARCHIVE_SHA256, complaint="the download is not the pinned compiler")
