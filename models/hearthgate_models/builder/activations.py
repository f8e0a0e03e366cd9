"""The table of each layer's range and channel means, which lets every box quantise alike without photos.

To derive it again: python -m hearthgate_models.builder.activations PHOTO_FOLDER
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hearthgate_models.builder.quantise import Activation
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.decode import Picture, decode
from hearthgate_models.nsfwjs.fetch import fetch_weights, weights_folder
from hearthgate_models.nsfwjs.network import INPUT, INPUT_SHAPE, Convolution, FloatNetwork, Pool, read_network
from hearthgate_models.photos import find_photos
from hearthgate_models.runtime import cpu_runtime

TABLE_FILE = Path(__file__).parents[1] / "nsfwjs" / "mobilenet_v2.json"
# The table is derived from one photo in this many. The others are left for judging the result.
PHOTO_STRIDE = 11
# Clipping the single most extreme values of a few photos buys finer steps for all.
SHARE_OF_PHOTOS_UNCLIPPED = 0.9


def load_table() -> dict[str, Activation]:
    rows = json.loads(TABLE_FILE.read_bytes())
    return {name: Activation(low, high, bytes.fromhex(means)) for name, (low, high, means) in rows.items()}


def format_table(table: Mapping[str, Activation]) -> str:
    """Return the table as JSON with one line for each layer."""
    rows = (
        f'"{name}": {json.dumps([row.low, row.high, row.mean_levels.hex()])}' for name, row in table.items()
    )
    return "{\n" + ",\n".join(rows) + "\n}\n"


def photos_for_table(folder: Path) -> Sequence[Path]:
    return find_photos(folder)[::PHOTO_STRIDE]


def derive_table(network: FloatNetwork, photos: Iterable[bytes]) -> dict[str, Activation]:
    # ReLU6 keeps its whole range: unsafe pictures may excite channels that ordinary photos never do.
    # TFLite wants a pool's range to be that of its input.
    fixed_ranges = {INPUT: (0.0, 1.0)} | {
        layer.name: (0.0, 6.0)
        for layer in network.layers
        if isinstance(layer, Pool) or (isinstance(layer, Convolution) and layer.relu6)
    }
    table = {}
    for name, observations in _observe(network, photos).items():
        lows, highs, means = zip(*observations, strict=True)
        if name in fixed_ranges:
            low, high = fixed_ranges[name]
        else:
            low = round(float(np.quantile(lows, 1 - SHARE_OF_PHOTOS_UNCLIPPED)), 2)
            high = round(float(np.quantile(highs, SHARE_OF_PHOTOS_UNCLIPPED)), 2)
        row = Activation(low, high, b"")
        levels = np.rint(np.mean(means, axis=0) / row.scale) + row.zero_level
        table[name] = replace(row, mean_levels=levels.astype(np.uint8).tobytes())
    return table


def _observe(network: FloatNetwork, photos: Iterable[bytes]) -> dict[str, list[tuple[float, float, object]]]:
    """Run the float network, and note each layer's lowest value, highest value and means for each photo."""
    every_layer = [INPUT, *(layer.name for layer in network.layers)]
    interpreter = cpu_runtime().Interpreter(
        model_content=write_tflite(network.layers, None, every_layer), num_threads=1
    )
    interpreter.allocate_tensors()
    observations = defaultdict(list)
    for photo in photos:
        picture = decode(photo, INPUT_SHAPE[1:3])
        if isinstance(picture, Picture):
            pixels = np.asarray(picture.views[0].pixels, np.float32)[None] / 255
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels)
            interpreter.invoke()
            for output in interpreter.get_output_details():
                values = interpreter.get_tensor(output["index"])
                means = values.mean(axis=(0, 1, 2), dtype=np.float64)
                observations[output["name"]].append((values.min(), values.max(), means))
    return observations


if __name__ == "__main__":
    sample = (path.read_bytes() for path in photos_for_table(Path(sys.argv[1])))
    float_network = read_network(fetch_weights(weights_folder()))
    TABLE_FILE.write_text(format_table(derive_table(float_network, sample)))
