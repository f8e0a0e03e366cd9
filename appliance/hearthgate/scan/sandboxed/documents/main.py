"""A document worker's entry point: `python -m hearthgate.scan.sandboxed.documents.main [PRIVATE_FOLDER]`."""

import codecs
import gc
import resource
import sys
from pathlib import Path

from PIL import Image

from hearthgate.scan.document_limits import MAX_MEMORY_BYTES
from hearthgate.scan.pipe import SupervisorPipe
from hearthgate.scan.protocol import NextStep, WorkerReady
from hearthgate.scan.sandboxed.documents.reading import Reading
from hearthgate.scan.sandboxed.sandbox import enter_sandbox, give_way
from hearthgate.system.allocator import keep_freed_memory, release_freed_memory


def main(private: Path | None = None) -> None:
    supervisor = SupervisorPipe()
    give_way()
    keep_freed_memory()
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    # PDFium aborts at that cap, and a core dump would put the document on the SD card.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    supervisor.send(WorkerReady(is_sandboxed=enter_sandbox(private, _load_late_modules)))
    while True:
        _read_next(supervisor)
        gc.collect()  # A survey and its pictures refer to each other, and hold the document.
        release_freed_memory()


def _load_late_modules() -> None:
    Image.preinit()
    for encoding in ("cp437", "utf-16-le"):  # The names of members and of attachments are in these.
        codecs.lookup(encoding)


def _read_next(supervisor: SupervisorPipe) -> None:
    _, document = supervisor.receive()
    reading = Reading(document)
    for step, attachment in reading.steps():
        supervisor.send(step, attachment)
        request, _ = supervisor.receive()
        assert isinstance(request, NextStep)
        if request.is_last:
            break
    supervisor.send(reading.result())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
