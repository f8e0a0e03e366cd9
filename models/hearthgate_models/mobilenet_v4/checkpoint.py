"""Gets a timm checkpoint from a folder or from Hugging Face, and reads it."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import safetensors.numpy
from safetensors import SafetensorError

from hearthgate_models.builder.layers import FloatNetwork
from hearthgate_models.download import download
from hearthgate_models.errors import ModelError
from hearthgate_models.fields import Field, FieldError
from hearthgate_models.manifest import MAX_INPUT_SIDE
from hearthgate_models.mobilenet_v4.network import read_network

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
HUB = "https://huggingface.co"
# The largest convolutional MobileNetV4 has 131 MB, and a config that names 21,000 classes has 2 MB.
MAX_WEIGHTS_BYTES = 200_000_000
MAX_CONFIG_BYTES = 10_000_000
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Checkpoint:
    """The two files that timm publishes for a network. Neither can hold code."""

    config: bytes
    weights: bytes

    def network(self) -> FloatNetwork:
        """Raises `ModelError` if a file is damaged, or is not a convolutional MobileNetV4's."""
        try:
            settings = json.loads(self.config)["pretrained_cfg"]
            _, height, width = Field(settings["input_size"], "input_size").items(3)
            size = (width.whole_number(1, MAX_INPUT_SIDE), height.whole_number(1, MAX_INPUT_SIDE))
            mean = [item.number() for item in Field(settings["mean"], "mean").items(3)]
            std = [item.number() for item in Field(settings["std"], "std").items(3)]
        except (KeyError, TypeError) as error:
            raise ModelError(f"{CONFIG_FILE} has no pretrained_cfg with input_size, mean and std") from error
        except (FieldError, ValueError) as error:
            raise ModelError(f"cannot read {CONFIG_FILE}: {error}") from error
        try:
            tensors = safetensors.numpy.load(self.weights)
        except SafetensorError as error:
            raise ModelError(f"cannot read {WEIGHTS_FILE}: {error}") from error
        return read_network(tensors, size, mean, std)


def from_folder(folder: Path) -> Checkpoint:
    """Raises `ModelError` if a file cannot be read."""
    try:
        return Checkpoint((folder / CONFIG_FILE).read_bytes(), (folder / WEIGHTS_FILE).read_bytes())
    except OSError as error:
        raise ModelError(f"cannot read {error.filename}: {error.strerror}") from error


def from_hub(name: str, revision: str) -> Checkpoint:
    """Download `owner/model`. Raises `ModelError`. `HF_ENDPOINT` may name a mirror of the hub."""
    if not _HUB_NAME.fullmatch(name):
        raise ModelError(f"{name!r} is not a Hugging Face name, which has the form owner/model")
    hub = os.environ.get("HF_ENDPOINT", HUB).rstrip("/")
    folder = f"{hub}/{name}/resolve/{quote(revision, safe='')}"
    config = download(f"{folder}/{CONFIG_FILE}", MAX_CONFIG_BYTES)
    return Checkpoint(config, download(f"{folder}/{WEIGHTS_FILE}", MAX_WEIGHTS_BYTES))
