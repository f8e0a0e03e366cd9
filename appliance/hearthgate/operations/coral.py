"""Giving the box a model that was compiled for the Coral elsewhere, and taking one away."""

from pathlib import Path
from typing import IO

from hearthgate.control.client import ProxyControl
from hearthgate.errors import UserError
from hearthgate_models.edgetpu.device import MAX_COMPILED_BYTES, find_compiled
from hearthgate_models.errors import ModelError
from hearthgate_models.library import current_manifest, current_model


def add_compiled(state_dir: Path, file: IO[bytes]) -> str:
    """Check and keep a compiled model, and say so. Raises `UserError` for a file that does not fit."""
    from hearthgate_models.edgetpu.compiled import keep_compiled  # The admin site starts without NumPy.

    try:
        keep_compiled(state_dir, current_model(state_dir), file.read(MAX_COMPILED_BYTES + 1))
    except ModelError as error:
        raise UserError(f"Nothing was changed: {error}.") from error
    ProxyControl(state_dir).retry_coral()
    return "The file fits the model in use, and is kept. A Coral must pass a test with it before it is used."


def compiled_file(state_dir: Path) -> Path | None:
    """Return the compiled file of the model in use, if there is one and that model can be read."""
    try:
        return find_compiled(state_dir, current_manifest(state_dir))
    except ModelError:
        return None


def remove_compiled(state_dir: Path) -> None:
    """Delete the compiled file of the model in use, so that the box makes another."""
    while path := compiled_file(state_dir):
        path.unlink()
    ProxyControl(state_dir).retry_coral()
