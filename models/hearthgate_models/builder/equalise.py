"""Shrinks a layer's outlying channels before it is quantised, without changing what the network computes.

All channels of a layer share 256 levels, so one channel that is twenty times the rest leaves them a dozen.
Scaling that channel down where it is made, and up in the weights that read it, gives the levels back.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hearthgate_models.builder.layers import INPUT, Add, Convolution, Doubles, Layer, Pad

# No channel is left more than this many times the size of its layer's median channel.
MAX_TIMES_MEDIAN = 1.5


def equalised(layers: Sequence[Layer], magnitudes: Mapping[str, Doubles]) -> list[Layer]:
    """Return the layers with the convolutions in `magnitudes` equalised.

    `magnitudes` estimates the size of each channel of those convolutions. They must have ReLU or no
    rectifier, and only convolutions, sums and padding may read them.
    """
    stream_of = _streams(layers)
    totals: defaultdict[str, Doubles] = defaultdict(lambda: np.zeros(1))
    for name, magnitude in magnitudes.items():
        totals[stream_of[name]] = totals[stream_of[name]] + magnitude
    factors = {}
    for stream, total in totals.items():
        limit = MAX_TIMES_MEDIAN * np.median(total)
        factors[stream] = limit / np.maximum(total, limit) if limit else np.ones(1)

    def rescaled(layer: Convolution) -> Convolution:
        own = factors.get(stream_of[layer.name], np.ones(1))
        source = factors.get(stream_of[layer.source], np.ones(1))
        if layer.kind == "depthwise":
            source = source.reshape(-1, 1, 1, 1)
        return replace(layer, kernel=layer.kernel * own.reshape(-1, 1, 1, 1) / source, bias=layer.bias * own)

    return [rescaled(layer) if isinstance(layer, Convolution) else layer for layer in layers]


def _streams(layers: Sequence[Layer]) -> dict[str, str]:
    """Name each layer's stream. Layers that are added together, or padded, must be scaled as one."""
    stream_of = {INPUT: INPUT}
    for layer in layers:
        if isinstance(layer, Pad):
            stream_of[layer.name] = stream_of[layer.source]
        elif isinstance(layer, Add):
            shortcut, branch = layer.sources
            stream_of[branch] = stream_of[shortcut]
            stream_of[layer.name] = stream_of[shortcut]
        else:
            stream_of[layer.name] = layer.name
    return stream_of
