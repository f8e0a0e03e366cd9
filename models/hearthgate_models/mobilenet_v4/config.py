"""Reads a timm checkpoint's config.json.

Pooling, anti-aliasing and activation functions leave no trace in the tensors. So only the config can tell
that a network differs from the one that `network` builds. What is not known to be the same is refused.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from hearthgate_models.errors import ModelError
from hearthgate_models.fields import Field, FieldError
from hearthgate_models.manifest import MAX_INPUT_SIDE

CONFIG_FILE = "config.json"
MAX_CLASSES = 100_000

# The number at the end is a width, such as 050 for half.
_PLAIN_ARCHITECTURE = re.compile(r"mobilenetv4_conv_(small|medium|large)(_\d+)?")
_OTHER_VARIANTS = {
    "hybrid": "has attention layers, which the Edge TPU cannot run",
    "aa": "is anti-aliased, which the builder does not do",
    "blur": "is anti-aliased, which the builder does not do",
}
# These arguments of timm's constructor matter only in training, or show in the tensors.
_HARMLESS_ARGUMENTS = {
    "num_classes",
    "in_chans",
    "drop_rate",
    "drop_path_rate",
    "drop_connect_rate",
    "bn_momentum",
}


@dataclass(frozen=True)
class Config:
    """What a network takes, as `(level / 255 - mean) / std`, and the classes that it tells apart."""

    architecture: str
    size: tuple[int, int]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    labels: tuple[str, ...]
    """Each class's name, or its number if the config names none."""


def read_config(content: bytes) -> Config:
    """Raises `ModelError` if the file is damaged, or is not a plain convolutional MobileNetV4's."""
    try:
        return _parse(json.loads(content))
    except FieldError as error:
        raise ModelError(f"{CONFIG_FILE}: {error}") from error
    except ValueError as error:
        raise ModelError(f"{CONFIG_FILE} is not valid JSON in UTF-8: {error}") from error


def _parse(document: object) -> Config:
    top = Field(document).open_members()
    if not {"architecture", "pretrained_cfg"} <= top.keys():
        raise ModelError(f"{CONFIG_FILE} is not timm's: it needs an architecture and a pretrained_cfg")
    # A fine-tuned network keeps its base's pretrained_cfg, and overrides the classes at the top level.
    fields = top["pretrained_cfg"].open_members("input_size", "mean", "std") | top
    architecture = fields["architecture"].text()
    _check_architecture(architecture)
    _check_arguments(fields)
    channels, height, width = fields["input_size"].items(3)
    if channels.value != 3:
        channels.refuse("must be 3, for red, green and blue")
    return Config(
        architecture,
        size=(width.whole_number(1, MAX_INPUT_SIDE), height.whole_number(1, MAX_INPUT_SIDE)),
        mean=tuple(item.number() for item in fields["mean"].items(3)),
        std=tuple(item.positive() for item in fields["std"].items(3)),
        labels=_labels(fields),
    )


def _check_architecture(architecture: str) -> None:
    name, _, _tag = architecture.partition(".")
    if _PLAIN_ARCHITECTURE.fullmatch(name):
        return
    problem = "is not a MobileNetV4 that the builder knows"
    if name.startswith("mobilenetv4_"):
        problem = next(
            (_OTHER_VARIANTS[word] for word in name.split("_") if word in _OTHER_VARIANTS), problem
        )
    raise ModelError(f"{name!r} {problem}. Use mobilenetv4_conv_small, _medium or _large")


def _check_arguments(fields: Mapping[str, Field]) -> None:
    arguments = fields["model_args"].open_members() if "model_args" in fields else {}
    if "global_pool" in fields:
        arguments.setdefault("global_pool", fields["global_pool"])
    for name, argument in arguments.items():
        is_average_pool = name == "global_pool" and argument.value in ("avg", "fast", "fastavg")
        if not (is_average_pool or name in _HARMLESS_ARGUMENTS):
            argument.refuse(
                f"is {argument.value!r}, which changes the network in a way that the builder does not"
            )


def _labels(fields: Mapping[str, Field]) -> tuple[str, ...]:
    if "num_classes" not in fields:
        raise FieldError("num_classes is missing")
    count = fields["num_classes"].whole_number(0, MAX_CLASSES)
    if count < 2:
        fields["num_classes"].refuse(f"is {count}, but a model needs a safe class and an unsafe one")
    numbers = [str(number) for number in range(count)]
    if "label_names" not in fields:
        return tuple(numbers)
    names = fields["label_names"]
    if isinstance(names.value, dict):
        # timm writes the names by number when some classes have none.
        by_number = names.open_members()
        return tuple(by_number.get(number, Field(number)).text().strip() for number in numbers)
    return tuple(item.text().strip() for item in names.items(count))
