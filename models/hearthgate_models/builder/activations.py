"""The table of each layer's range and channel means, by which a network is quantised.

A table is derived from ordinary photos. Those of the built-in networks are committed, so that every box
builds the same files without photos.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from hearthgate_models.backend import stderr_muted
from hearthgate_models.builder.layers import (
    INPUT,
    Concatenate,
    Convolution,
    Doubles,
    FloatNetwork,
    Pad,
    Pool,
    Rectifier,
    WindowPool,
)
from hearthgate_models.builder.quantise import Activation
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.decode.views import Picture, decode
from hearthgate_models.errors import ModelError
from hearthgate_models.photos import find_photos
from hearthgate_models.runtime import cpu_runtime

# A committed table is derived from one photo in this many. The others are left for judging the result.
PHOTO_STRIDE = 11
# Clipping the single most extreme values of a few photos buys finer steps for all.
SHARE_OF_PHOTOS_UNCLIPPED = 0.9
# A pool's range is this much wider than ordinary photos need, since other pictures may go further.
POOL_HEADROOM = 1.5
# A roomy layer's range is this much wider.
ROOMY_HEADROOM = 2
# A layer that never fires still needs a range to divide by.
MIN_HIGH = 0.01

Table = Mapping[str, Activation]
_Range = tuple[float, float]


@dataclass
class _Observed:
    """One layer's lowest value, highest value and channel means, for each photo."""

    lows: list[float] = field(default_factory=list)
    highs: list[float] = field(default_factory=list)
    means: list[Doubles] = field(default_factory=list)


def load_table(path: Path) -> dict[str, Activation]:
    rows = json.loads(path.read_bytes())
    return {name: Activation(low, high, bytes.fromhex(means)) for name, (low, high, means) in rows.items()}


def format_table(table: Table) -> str:
    """Return the table as JSON with one line for each layer."""
    rows = (
        f'"{name}": {json.dumps([row.low, row.high, row.mean_levels.hex()])}' for name, row in table.items()
    )
    return "{\n" + ",\n".join(rows) + "\n}\n"


def photos_for_table(folder: Path) -> Sequence[Path]:
    return find_photos(folder)[::PHOTO_STRIDE]


def derive_table(network: FloatNetwork, photos: Iterable[bytes], roomy: Iterable[str] = ()) -> Table:
    """Run photos through the float network, and give each layer the range that they need.

    The `roomy` layers get a wider range, for pictures that are unlike the photos.
    """
    observed = _observe(network, photos)
    ranges = {name: _range_of(layer) for name, layer in observed.items()}
    ranges[INPUT] = (0.0, 1.0)
    for name in roomy:
        low, high = ranges[name]
        ranges[name] = (ROOMY_HEADROOM * low, ROOMY_HEADROOM * high)
    bounded = set()
    for layer in network.layers:
        if isinstance(layer, Convolution) and layer.rectifier is Rectifier.RELU6:
            # Unsafe pictures may excite channels that ordinary photos never do.
            ranges[layer.name] = (0.0, 6.0)
            bounded.add(layer.name)
        elif isinstance(layer, Pool) and layer.source in bounded:
            ranges[layer.name] = ranges[layer.source]
        elif isinstance(layer, Pool):
            # Averages are far smaller than the peaks that they are taken over, so they get finer steps.
            ranges[layer.name] = (
                ranges[layer.name][0],
                round(POOL_HEADROOM * max(observed[layer.name].highs), 2),
            )
    for group in _sharing_a_range(network):
        shared = (min(ranges[name][0] for name in group), max(ranges[name][1] for name in group))
        ranges |= dict.fromkeys(group, shared)

    needs_means = {layer.source for layer in network.layers if isinstance(layer, Convolution | Pool)}
    table = {}
    for name, (low, high) in ranges.items():
        row = Activation(low, max(high, MIN_HIGH), b"")
        if name in needs_means:
            levels = np.rint(np.mean(observed[name].means, axis=0) / row.scale) + row.zero_level
            row = replace(row, mean_levels=levels.clip(0, 255).astype(np.uint8).tobytes())
        table[name] = row
    return table


def _range_of(observed: _Observed) -> _Range:
    """Return the range that holds most photos whole. TFLite wants every range to include 0."""
    low = round(float(np.quantile(observed.lows, 1 - SHARE_OF_PHOTOS_UNCLIPPED)), 2)
    high = round(float(np.quantile(observed.highs, SHARE_OF_PHOTOS_UNCLIPPED)), 2)
    return min(0.0, low), max(0.0, high)


def _sharing_a_range(network: FloatNetwork) -> Iterator[set[str]]:
    """Yield the groups of layers that must have one range, because TFLite only copies levels between them."""
    group_of: dict[str, set[str]] = {}
    for layer in network.layers:
        if isinstance(layer, Concatenate | Pad | WindowPool):
            sources = layer.sources if isinstance(layer, Concatenate) else (layer.source,)
            group = {layer.name}.union(*(group_of.get(source, {source}) for source in sources))
            group_of |= dict.fromkeys(group, group)
    yield from {id(group): group for group in group_of.values()}.values()


def _observe(network: FloatNetwork, photos: Iterable[bytes]) -> dict[str, _Observed]:
    every_layer = [INPUT, *(layer.name for layer in network.layers)]
    content = write_tflite(network, None, every_layer)
    interpreter = cpu_runtime().Interpreter(model_content=content, num_threads=1)
    with stderr_muted():
        interpreter.allocate_tensors()
    observed: defaultdict[str, _Observed] = defaultdict(_Observed)
    for photo in photos:
        picture = decode(photo, network.size)
        if isinstance(picture, Picture):
            pixels = np.asarray(picture.views[0].pixels, np.float32)[None] / 255
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels)
            interpreter.invoke()
            for output in interpreter.get_output_details():
                values = interpreter.get_tensor(output["index"])
                layer = observed[output["name"]]
                layer.lows.append(float(values.min()))
                layer.highs.append(float(values.max()))
                layer.means.append(values.mean(axis=(0, 1, 2), dtype=np.float64))
    if not observed:
        raise ModelError("there is no photo to take the network's ranges from")
    return dict(observed)
