"""The manifest: what a model folder holds and how to read its output. docs/other-models.md has the fields."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from hearthgate_models.earlier_builds import equivalent_hashes
from hearthgate_models.errors import ModelError
from hearthgate_models.fields import Field, FieldError

MANIFEST_FILE = "manifest.json"
ZONES = ("trusted", "neutral", "untrusted")
# The salt must never change: it is hashed into every version, and households' examples are stored by version.
VERSION_SALT = 3
VERSION_DIGITS = 16
MAX_INPUT_SIDE = 2048
# A second network may clear only what it takes to be more likely safe than not.
MAX_CLEARS_BELOW = 0.5
REQUIRED_FIELDS = (
    "name",
    "licence",
    "credit",
    "network",
    "input",
    "output",
    "classes",
    "thresholds",
    "precisions",
)
OPTIONAL_FIELDS = (
    "head",
    "space",
    "raw_thresholds_by_size",
    "first_version",
    "second_opinion",
    "certain_score",
    "protected_probability",
    "view_discount",
    "keeps_thresholds",
)
# A manifest that leaves one of these out gets this value.
DEFAULTS = {
    "raw_thresholds_by_size": [],
    "keeps_thresholds": False,
    "certain_score": 0.999,
    "protected_probability": 0.8,
    "view_discount": {"per_halving": 0.5, "most": 2},
}


@dataclass(frozen=True)
class PinnedFile:
    """A file beside the manifest, with the hash that its content, or another build of it, must have."""

    name: str
    sha256: str

    def read(self, folder: Path) -> bytes:
        """Return the content. Raises `ModelError` if the file is unreadable or has another hash."""
        path = folder / self.name
        with _reading(path):
            content = path.read_bytes()
        self._check(path, hashlib.sha256(content).hexdigest())
        return content

    def checked_path(self, folder: Path) -> Path:
        """Return the path, for a reader that maps the file. Raises `ModelError` as `read` does."""
        path = folder / self.name
        with _reading(path), path.open("rb") as file:
            self._check(path, hashlib.file_digest(file, "sha256").hexdigest())
        return path

    def checked_build(self, content: bytes) -> bytes:
        """Return content that has just been built. Raises `ModelError` if it has another hash."""
        found = hashlib.sha256(content).hexdigest()
        if found != self.sha256:
            raise ModelError(
                f"the build of {self.name} has SHA-256 {found}, not {self.sha256}. "
                "Install the versions of ai-edge-litert, flatbuffers and numpy that constraints.txt names"
            )
        return content

    def _check(self, path: Path, found: str) -> None:
        if found not in equivalent_hashes(self.sha256):
            raise ModelError(f"{path} has SHA-256 {found}, but its manifest expects {self.sha256}")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error


@dataclass(frozen=True)
class Input:
    """The network takes (level - mean) / std for each channel, where levels run from 0 to 255."""

    size: tuple[int, int]
    channels: str
    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class NetworkSpec:
    """A network's files, what it takes, and how to read what it puts out."""

    network: PinnedFile
    head: PinnedFile | None
    input: Input
    output: str  # "probabilities" or "logits"

    @property
    def files(self) -> tuple[PinnedFile, ...]:
        return (self.network, self.head) if self.head else (self.network,)


@dataclass(frozen=True)
class SecondOpinion:
    """A second network with the model's classes. `second_opinion` explains its use."""

    name: str
    spec: NetworkSpec
    clears_below: Mapping[str, float]  # the raw score under which it clears a view, in each zone


@dataclass(frozen=True)
class ViewDiscount:
    """The log-odds that a view loses each time that its share of the picture halves, and the most in all."""

    per_halving: float
    most: float


@dataclass(frozen=True)
class PictureClass:
    """One of the model's classes. Its weight, from 0 to 1, is how much it counts towards the score."""

    name: str
    grade: str
    weight: float


@dataclass(frozen=True)
class Manifest:
    """A model's description, with every field checked. Thresholds and precisions are keyed by zone."""

    name: str
    version: str  # a hash of the document
    # The version before any calibration, which does not change embeddings. Its key is `first_version`.
    embedding_version: str
    licence: str
    credit: str
    spec: NetworkSpec  # the first network, which scores every view
    second_opinion: SecondOpinion | None
    space: PinnedFile | None  # the whitening of legacy embeddings; see `embedding`
    classes: tuple[PictureClass, ...]
    thresholds: Mapping[str, float]
    raw_thresholds_by_size: Mapping[int, Mapping[str, float]]
    keeps_thresholds: bool  # whether calibration changes only the raw thresholds
    precisions: Mapping[str, float]
    precisions_assumed: bool
    certain_score: float  # no second opinion overrules this score, and one frame with it stops a video
    protected_probability: float  # no allow category clears a view whose explicit classes sum to this
    view_discount: ViewDiscount
    document: Mapping[str, Any]  # the JSON as it was read

    @property
    def network(self) -> PinnedFile:
        return self.spec.network

    @property
    def input(self) -> Input:
        return self.spec.input

    @property
    def required_files(self) -> tuple[PinnedFile, ...]:
        """The files without which nothing can be scored."""
        return (*self.spec.files, self.space) if self.space else self.spec.files

    @property
    def files(self) -> tuple[PinnedFile, ...]:
        if self.second_opinion:
            return (*self.required_files, *self.second_opinion.spec.files)
        return self.required_files

    def has_second_network(self, folder: Path) -> bool:
        """Return whether there is a second opinion whose files are in the model's folder."""
        if self.second_opinion is None:
            return False
        return all((folder / file.name).exists() for file in self.second_opinion.spec.files)

    def amended(self, **fields: object) -> "Manifest":
        """Return a copy with these fields of the document replaced, and the same `embedding_version`.

        Raises `FieldError` if the result is not a valid manifest.
        """
        return parse_manifest({**self.document, "first_version": self.embedding_version, **fields})

    def to_json(self) -> str:
        return json.dumps(self.document, indent=2) + "\n"


def load_manifest(folder: Path) -> Manifest:
    """Read a model's manifest. Raises `ModelError`, which names the field if one is wrong."""
    path = folder / MANIFEST_FILE
    try:
        return parse_manifest(json.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    except FieldError as error:
        raise ModelError(f"{path}: {error}") from error
    except ValueError as error:
        raise ModelError(f"{path} is not valid JSON in UTF-8: {error}") from error


def parse_manifest(document: Any) -> Manifest:
    """Check a manifest's JSON. Raises `FieldError`."""
    fields = Field(document).members(*REQUIRED_FIELDS, optional=OPTIONAL_FIELDS)
    fields = {name: Field(value, name) for name, value in DEFAULTS.items()} | fields
    discount = fields["view_discount"].members("per_halving", "most")
    precisions = fields["precisions"].members("assumed", *ZONES)
    canonical = json.dumps([VERSION_SALT, document], sort_keys=True)
    version = hashlib.sha256(canonical.encode()).hexdigest()[:VERSION_DIGITS]
    return Manifest(
        name=fields["name"].text(),
        version=version,
        embedding_version=fields["first_version"].text() if "first_version" in fields else version,
        licence=fields["licence"].text(),
        credit=fields["credit"].text(),
        spec=_network_spec(fields),
        second_opinion=_second_opinion(fields["second_opinion"]) if "second_opinion" in fields else None,
        space=_pinned_file(fields["space"]) if "space" in fields else None,
        classes=_classes(fields["classes"]),
        thresholds=_thresholds(fields["thresholds"]),
        raw_thresholds_by_size=_thresholds_by_size(fields["raw_thresholds_by_size"]),
        keeps_thresholds=fields["keeps_thresholds"].flag(),
        precisions={zone: precisions[zone].positive(at_most=1) for zone in ZONES},
        precisions_assumed=precisions["assumed"].flag(),
        certain_score=fields["certain_score"].positive(at_most=1),
        protected_probability=fields["protected_probability"].positive(at_most=1),
        view_discount=ViewDiscount(discount["per_halving"].number(0), discount["most"].number(0)),
        document=document,
    )


def _network_spec(fields: Mapping[str, Field]) -> NetworkSpec:
    return NetworkSpec(
        network=_pinned_file(fields["network"]),
        head=_pinned_file(fields["head"]) if "head" in fields else None,
        input=_input(fields["input"]),
        output=fields["output"].choice("probabilities", "logits"),
    )


def _second_opinion(field: Field) -> SecondOpinion:
    members = field.members("name", "network", "input", "output", "clears_below", optional=("head",))
    bounds = members["clears_below"].members(*ZONES)
    clears_below = {zone: bounds[zone].number(0, MAX_CLEARS_BELOW) for zone in ZONES}
    if any(looser < stricter for looser, stricter in pairwise(clears_below.values())):
        members["clears_below"].refuse("must keep the order trusted >= neutral >= untrusted")
    return SecondOpinion(members["name"].text(), _network_spec(members), clears_below)


def _pinned_file(field: Field) -> PinnedFile:
    members = field.members("file", "sha256")
    name = members["file"].text()
    digest = members["sha256"].text().lower()
    if Path(name).name != name or name in ("..", MANIFEST_FILE) or not name.isprintable():
        members["file"].refuse("must name a file beside the manifest")
    if not re.fullmatch("[0-9a-f]{64}", digest):
        members["sha256"].refuse("must be 64 hexadecimal digits")
    return PinnedFile(name, digest)


def _input(field: Field) -> Input:
    members = field.members("width", "height", "channels", "mean", "std")
    width = members["width"].whole_number(1, MAX_INPUT_SIDE)
    height = members["height"].whole_number(1, MAX_INPUT_SIDE)
    return Input(
        size=(width, height),
        channels=members["channels"].choice("RGB", "BGR"),
        mean=tuple(item.number() for item in members["mean"].items(3)),
        std=tuple(item.positive() for item in members["std"].items(3)),
    )


def _classes(field: Field) -> tuple[PictureClass, ...]:
    classes = tuple(_class(item) for item in field.items())
    if len({kind.name for kind in classes}) != len(classes):
        field.refuse("must have different names")
    grades = {kind.grade for kind in classes}
    if "safe" not in grades or grades == {"safe"}:
        field.refuse("must include a safe class and a racy or explicit one")
    return classes


def _class(field: Field) -> PictureClass:
    members = field.members("name", "grade", "weight")
    grade = members["grade"].choice("safe", "racy", "explicit")
    weight = members["weight"].number(0, 1)
    if (grade == "safe") != (weight == 0):
        members["weight"].refuse("must be 0 for a safe class and above 0 for any other")
    return PictureClass(members["name"].text(), grade, weight)


def _thresholds(field: Field) -> dict[str, float]:
    members = field.members(*ZONES)
    thresholds = {zone: members[zone].number() for zone in ZONES}
    if not all(higher > lower for higher, lower in pairwise([1, *thresholds.values(), 0])):
        field.refuse("must keep the order 1 > trusted > neutral > untrusted > 0")
    return thresholds


def _thresholds_by_size(field: Field) -> dict[int, dict[str, float]]:
    rows: dict[int, dict[str, float]] = {}
    for item in field.items():
        members = item.members("longer_side", "thresholds")
        side = members["longer_side"].whole_number(1)
        if side <= max(rows, default=0):
            members["longer_side"].refuse("must be larger than the one before")
        rows[side] = _thresholds(members["thresholds"])
    return rows
