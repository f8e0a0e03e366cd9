"""Builds the embedder's network from the general checkpoint."""

from pathlib import Path

from hearthgate_models.builder.activations import load_table
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.embedder import NETWORK, TABLE_FILE
from hearthgate_models.files import atomic_write
from hearthgate_models.mobilenet_v4.general import general_checkpoint
from hearthgate_models.mobilenet_v4.network import FEATURES, POOLED
from hearthgate_models.storage import writing_to


def build_network(source: Path | None = None) -> bytes:
    """Return the TFLite file. `source` is as for `general_checkpoint`."""
    return write_tflite(general_checkpoint(source).network(), load_table(TABLE_FILE), [POOLED, FEATURES])


def install_embedder(state_dir: Path, source: Path | None = None) -> None:
    """Raises `ModelError`, and changes nothing, if the network cannot be fetched, built or written."""
    content = NETWORK.checked_build(build_network(source))
    with writing_to(state_dir):
        atomic_write(state_dir / NETWORK.name, content)
