"""Compiling a model for the Coral: `python -m hearthgate.scan.coral.job STATE MODEL [--offline]`.

It prints a `CoralState` as a line of JSON at each stage. `hearthgate model compile` takes the same steps.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

from hearthgate.control.messages import CoralStage, CoralState
from hearthgate_models.edgetpu import compiler, isolated
from hearthgate_models.edgetpu.backend import load_library
from hearthgate_models.edgetpu.compiled import keep_compiled
from hearthgate_models.edgetpu.obstacles import CompileError, Obstacle, emulator
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import load_manifest
from hearthgate_models.storage import writing_to

NICENESS = 19


def compile_model(
    state_dir: Path, model: Path, on_stage: Callable[[CoralStage], object], *, offline: bool = False
) -> Path:
    """Compile with the pinned compiler, in its unit if there is one, and return the file's path."""
    emulator()  # Nothing is downloaded that could not be run.
    network = load_manifest(model).network.read(model)
    run = isolated.compile_in_unit if isolated.has_unit() else compiler.compile_with_archive
    # The lock lets one compiler run at a time.
    with writing_to(compiler.archive_path().parent):
        archive = compiler.cached_archive()
        if archive is None:
            if offline:
                raise CompileError(Obstacle.OFFLINE, "")
            on_stage(CoralStage.DOWNLOADING)
            archive = compiler.download_archive()
        on_stage(CoralStage.COMPILING)
        compiled = run(archive, network)
    return keep_compiled(state_dir, model, compiled)


def _check_wanted() -> None:
    """Raise `CompileError` if a compiled model would be of no use, or could not be made safely."""
    try:
        load_library()
    except ModelError as error:
        raise CompileError(Obstacle.NO_RUNTIME, str(error)) from error
    # Only a person's command runs the closed compiler beside the CA's key.
    if not isolated.has_unit():
        raise CompileError(Obstacle.NO_UNIT, "")


def _say(stage: CoralStage, obstacle: Obstacle | None = None, error: str = "") -> None:
    print(msgspec.json.encode(CoralState(stage, obstacle, error)).decode(), flush=True)


def main(state_dir: str, model: str, *options: str) -> None:
    os.nice(NICENESS)
    try:
        _check_wanted()
        compile_model(Path(state_dir), Path(model), _say, offline="--offline" in options)
    except CompileError as error:
        _say(CoralStage.NOT_COMPILED, error.obstacle, str(error))
    except ModelError as error:
        obstacle = Obstacle.STORAGE if isinstance(error.__cause__, OSError) else Obstacle.COMPILER
        _say(CoralStage.NOT_COMPILED, obstacle, str(error))
    else:
        _say(CoralStage.STARTING)


if __name__ == "__main__":
    main(*sys.argv[1:])
