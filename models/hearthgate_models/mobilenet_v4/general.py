"""The general network: the ImageNet checkpoint, pinned, and kept so that it is fetched once."""

from pathlib import Path

from hearthgate_models.download import checked
from hearthgate_models.errors import ModelError
from hearthgate_models.files import atomic_write
from hearthgate_models.mobilenet_v4.checkpoint import Checkpoint, from_folder, from_hub
from hearthgate_models.mobilenet_v4.config import CONFIG_FILE
from hearthgate_models.mobilenet_v4.tensors import WEIGHTS_FILE
from hearthgate_models.storage import cache_folder, writing_to

NAME = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
REVISION = "331fb803779522b685cf942e15f914fb6741c1eb"
SHA256 = {
    CONFIG_FILE: "ecd20bcf1287aaa88129a736d188904d0b134c96e152b55b241be895657fe41a",
    WEIGHTS_FILE: "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
}


def checkpoint_folder() -> Path:
    return cache_folder() / "mobilenet_v4"


def general_checkpoint(source: Path | None = None) -> Checkpoint:
    """Return the checkpoint from `source`, or else from the cache, or else from Hugging Face.

    Raises `ModelError` if it cannot be had, or if a file has another hash.
    """
    cache = checkpoint_folder()
    if source is None:
        try:
            return _checked(from_folder(cache))
        except ModelError:
            checkpoint = _checked(from_hub(NAME, REVISION))
    else:
        checkpoint = _checked(from_folder(source))
    with writing_to(cache):
        atomic_write(cache / CONFIG_FILE, checkpoint.config, private=False)
        atomic_write(cache / WEIGHTS_FILE, checkpoint.weights, private=False)
    return checkpoint


def _checked(checkpoint: Checkpoint) -> Checkpoint:
    for name, content in ((CONFIG_FILE, checkpoint.config), (WEIGHTS_FILE, checkpoint.weights)):
        checked(content, SHA256[name], complaint=f"{name} is not that of {NAME} at {REVISION}")
    return checkpoint
