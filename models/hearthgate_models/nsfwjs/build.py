"""Builds the files of the default model from its makers' weights."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hearthgate_models.builder.activations import load_table
from hearthgate_models.builder.compilable import mended
from hearthgate_models.builder.layers import FloatNetwork, Pool
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.errors import ModelError
from hearthgate_models.head import serialise_head
from hearthgate_models.manifest import Manifest, PinnedFile
from hearthgate_models.nsfwjs import RECIPE_FOLDER
from hearthgate_models.nsfwjs.fetch import INCEPTION_V3, MOBILENET_V2, Fetcher, PinnedNetwork, weights_folder
from hearthgate_models.nsfwjs.network import read_network

WHITENING_FILE = RECIPE_FOLDER / "space.npy"
# Legacy embeddings come from these middle layers and that whitening, so neither may change.
POOLED_LAYERS = ("block_6_expand", "block_7_expand", "block_12_depthwise", "block_14_depthwise")


def build_files(
    manifest: Manifest, source: str | None = None, earlier_folders: Sequence[Path] = ()
) -> dict[str, bytes]:
    """Return the content of each file that the manifest names, less the second network's if it fails.

    A network that one of the `earlier_folders` holds is taken from there, so an upgrade needs no download.
    Raises `ModelError` if the first network cannot be fetched, or if its build has another hash.
    """
    fetcher = Fetcher(weights_folder(), source)
    files = _carried_over(manifest.required_files, earlier_folders) or _build_first(manifest, fetcher)
    assert manifest.second_opinion
    second_files = manifest.second_opinion.spec.files
    try:
        files |= _carried_over(second_files, earlier_folders) or _build_second(second_files, fetcher)
    except ModelError as error:
        print(
            f"The second opinion is left out, so more harmless pictures are blocked: {error}", file=sys.stderr
        )
    return files


def first_backbone(network: FloatNetwork) -> bytes:
    """Return the TFLite file. Its outputs are the last layer and then the average of each pooled layer."""
    pools = [Pool(f"{name}_pool", name) for name in POOLED_LAYERS]
    table = load_table(table_file(MOBILENET_V2))
    table |= {pool.name: table[pool.source] for pool in pools}
    outputs = [layer.name for layer in (network.layers[-1], *pools)]
    return write_tflite(replace(network, layers=(*network.layers, *pools)), table, outputs)


def second_backbone(network: FloatNetwork) -> bytes:
    return write_tflite(network, load_table(table_file(INCEPTION_V3)), [network.layers[-1].name])


def table_file(network: PinnedNetwork) -> Path:
    return RECIPE_FOLDER / f"{network.name}.json"


def _build_first(manifest: Manifest, fetcher: Fetcher) -> dict[str, bytes]:
    network = read_network(fetcher.fetch(MOBILENET_V2))
    print(f"Building {manifest.name}", file=sys.stderr)
    contents = (first_backbone(network), serialise_head(network.dense), WHITENING_FILE.read_bytes())
    return _checked(manifest.required_files, contents)


def _build_second(files: Sequence[PinnedFile], fetcher: Fetcher) -> dict[str, bytes]:
    network = read_network(fetcher.fetch(INCEPTION_V3))
    return _checked(files, (second_backbone(network), serialise_head(network.dense)))


def _carried_over(files: Sequence[PinnedFile], folders: Sequence[Path]) -> dict[str, bytes] | None:
    """Return the files as they are built today, from the first folder that has them all whole."""
    for folder in folders:
        with suppress(ModelError):
            return _checked(files, [mended(file.read(folder)) for file in files])
    return None


def _checked(files: Sequence[PinnedFile], contents: Sequence[bytes]) -> dict[str, bytes]:
    return {file.name: file.checked_build(content) for file, content in zip(files, contents, strict=True)}
