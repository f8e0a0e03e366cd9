"""The one process that opens the Edge TPU: `python -m hearthgate.scan.coral.main MODEL COMPILED DEVICE`."""

import os
import sys
from functools import partial
from pathlib import Path

from hearthgate.scan.pipe import SupervisorPipe
from hearthgate.scan.protocol import CoralReady, Done, Fatal, Outputs, SelfTest
from hearthgate_models.backend import CpuBackend
from hearthgate_models.bench import median_ms
from hearthgate_models.edgetpu.backend import EdgeTpuBackend
from hearthgate_models.edgetpu.self_test import CheckedBackend
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import load_manifest
from hearthgate_models.runtime import coral_runtime

TIMED_RUNS = 9


def serve(supervisor: SupervisorPipe, model: Path, compiled: Path, device: str) -> None:
    manifest = load_manifest(model)
    chip = EdgeTpuBackend(compiled.read_bytes(), manifest.input, device)
    reference = CpuBackend(manifest.network.read(model), manifest.input, coral_runtime())
    checked = CheckedBackend(chip, reference)
    card = checked.cards[0]
    inference_ms = median_ms(partial(chip.infer, card), TIMED_RUNS)
    supervisor.send(CoralReady(input_bytes=len(card), inference_ms=inference_ms))
    while True:
        request, tensor = supervisor.receive()
        if isinstance(request, SelfTest):
            checked.check()
            supervisor.send(Done())
        else:
            supervisor.send(Outputs(), checked.infer(tensor))


def main(model: str, compiled: str, device: str) -> None:
    supervisor = SupervisorPipe()
    try:
        serve(supervisor, Path(model), Path(compiled), device)
    except (ModelError, RuntimeError, OSError) as error:
        supervisor.send(Fatal(str(error)))
        # A delegate that has failed may hang or crash as it is destroyed, so no clean-up is run.
        os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
