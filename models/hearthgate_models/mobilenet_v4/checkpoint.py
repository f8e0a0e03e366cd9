"""Gets a timm checkpoint from a folder or from Hugging Face."""

import os
import re
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote

from hearthgate_models.builder.layers import FloatNetwork
from hearthgate_models.download import download
from hearthgate_models.errors import ModelError
from hearthgate_models.mobilenet_v4.config import CONFIG_FILE, read_config
from hearthgate_models.mobilenet_v4.network import read_network
from hearthgate_models.mobilenet_v4.tensors import WEIGHTS_FILE, read_tensors

MODEL_CARD_FILE = "README.md"
HUB = "https://huggingface.co"
# The largest convolutional MobileNetV4 has 131 MB, and a config that names 21,000 classes has 2 MB.
MAX_BYTES = {WEIGHTS_FILE: 200_000_000, CONFIG_FILE: 10_000_000, MODEL_CARD_FILE: 10_000_000}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


class MissingFileError(ModelError):
    """A source does not have a file."""


@dataclass(frozen=True)
class Checkpoint:
    """The two files that timm publishes for a network. Neither can hold code."""

    config: bytes
    weights: bytes

    def network(self) -> FloatNetwork:
        """Raises `ModelError` if a file is damaged, or is not a convolutional MobileNetV4's."""
        return read_network(read_tensors(self.weights), read_config(self.config))


@dataclass(frozen=True)
class FolderSource:
    """A checkpoint's files in a folder."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def __str__(self) -> str:
        return f"the folder {self.name}"

    def read(self, file: str) -> bytes:
        """Raises `ModelError`."""
        try:
            return (self.folder / file).read_bytes()
        except FileNotFoundError as error:
            raise MissingFileError(
                f"{self.folder} has no {file}. A checkpoint's folder holds {CONFIG_FILE} and {WEIGHTS_FILE}"
            ) from error
        except OSError as error:
            raise ModelError(f"cannot read {error.filename}: {error.strerror}") from error


@dataclass(frozen=True)
class HubSource:
    """A checkpoint's files on Hugging Face, or on the mirror that `HF_ENDPOINT` names."""

    name: str
    revision: str

    def __str__(self) -> str:
        return f"{self.name} on Hugging Face, at revision {self.revision}"

    def read(self, file: str) -> bytes:
        """Raises `ModelError`."""
        hub = (os.environ.get("HF_ENDPOINT") or HUB).rstrip("/")
        try:
            return download(
                f"{hub}/{self.name}/resolve/{quote(self.revision, safe='')}/{file}", MAX_BYTES[file]
            )
        except ModelError as error:
            status = error.__cause__.code if isinstance(error.__cause__, HTTPError) else None
            if status == HTTPStatus.NOT_FOUND:
                raise MissingFileError(
                    f"{error}. Check the name and the revision, and that it has {file}"
                ) from error
            if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise ModelError(
                    f"{error}. The name is misspelt, or the model is private, gated or not served here. "
                    f"If you can download {CONFIG_FILE} and {WEIGHTS_FILE} yourself, give their folder"
                ) from error
            raise


Source = FolderSource | HubSource


def find_source(given: str, revision: str | None) -> Source:
    """Return the folder of this name if there is one, and else the model on the hub. Raises `ModelError`."""
    if Path(given).is_dir():
        if revision:
            raise ModelError(f"{given} is a folder, and only a Hugging Face name has revisions")
        return FolderSource(Path(given))
    if Path(given).is_file():
        raise ModelError(f"{given} is a file. Give the folder that holds {CONFIG_FILE} and {WEIGHTS_FILE}")
    # People paste a model's address, or the name that timm's own examples use.
    name = given.strip().removeprefix(f"{HUB}/").removeprefix("hf-hub:").removeprefix("hf_hub:").rstrip("/")
    if not _HUB_NAME.fullmatch(name):
        raise ModelError(f"{given!r} is neither a folder nor a Hugging Face name, such as owner/model")
    return HubSource(name, revision or "main")


def from_folder(folder: Path) -> Checkpoint:
    """Raises `ModelError` if a file cannot be read."""
    return _from(FolderSource(folder))


def from_hub(name: str, revision: str) -> Checkpoint:
    """Download `owner/model`. Raises `ModelError`."""
    return _from(HubSource(name, revision))


def _from(source: Source) -> Checkpoint:
    return Checkpoint(source.read(CONFIG_FILE), source.read(WEIGHTS_FILE))
