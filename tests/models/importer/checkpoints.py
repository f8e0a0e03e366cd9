"""A small random MobileNetV4 with every kind of block, and what PyTorch would compute for it."""

import json

import numpy as np
import safetensors.numpy
from numpy.lib.stride_tricks import sliding_window_view

LABELS = ["normal", "Swim wear", "nsfw"]
MEAN = [0.485, 0.456, 0.406]
STD = [0.229, 0.224, 0.225]
SIDE = 48
CONFIG = {
    "architecture": "mobilenetv4_conv_small",
    "num_classes": 3,
    "global_pool": "avg",
    "label_names": LABELS,
    # A fine-tuned network keeps these from its base.
    "pretrained_cfg": {
        "input_size": [3, SIDE, SIDE],
        "mean": MEAN,
        "std": STD,
        "num_classes": 1000,
        "license": "apache-2.0",
    },
}


def _unit(name, channels, side=1, stride=1, relu=True):
    """`channels` is None for a depthwise convolution."""
    return f"{name}.conv", f"{name}.bn", channels, side, stride, relu


# Each block has a prefix, whether its input is added to its output, and its convolutions.
BLOCKS = [
    ("", False, [("conv_stem", "bn1", 8, 3, 2, True)]),
    ("blocks.0.0.", False, [("conv_exp", "bn1", 16, 3, 2, True), ("conv_pwl", "bn2", 8, 1, 1, False)]),
    ("blocks.0.1.", False, [("conv", "bn1", 8, 1, 1, True)]),
    (
        "blocks.1.0.",
        False,
        [
            _unit("dw_start", None, 3, relu=False),
            _unit("pw_exp", 24),
            _unit("dw_mid", None, 5, stride=2),
            _unit("pw_proj", 12, relu=False),
        ],
    ),
    ("blocks.1.1.", True, [_unit("pw_exp", 24), _unit("pw_proj", 12, relu=False)]),
    (
        "blocks.1.2.",
        True,
        [_unit("dw_start", None, 5, relu=False), _unit("pw_exp", 24), _unit("pw_proj", 12, relu=False)],
    ),
    ("blocks.2.0.", False, [("conv", "bn1", 32, 1, 1, True)]),
]
HEAD = ("conv_head", "norm_head", 40, 1, 1, True)


def random_tensors():
    random = np.random.default_rng(4)
    tensors = {}
    before = 3
    for prefix, _, convolutions in [*BLOCKS, ("", False, [HEAD])]:
        for name, norm, channels, side, _, _ in convolutions:
            shape = (channels, before, side, side) if channels else (before, 1, side, side)
            before = shape[0]
            tensors[f"{prefix}{name}.weight"] = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
            for part, centre in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
                tensors[f"{prefix}{norm}.{part}"] = centre + random.uniform(-0.2, 0.2, before)
    tensors["classifier.weight"] = random.normal(0, 0.3, (len(LABELS), before))
    tensors["classifier.bias"] = np.array([18.0, 12, 0])
    tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    return tensors | {"bn1.num_batches_tracked": np.array(9)}


def reference_logits(tensors, image):
    def convolve(values, prefix, name, norm, channels, side, stride, relu):
        padded = np.pad(values, [(side // 2, side // 2)] * 2 + [(0, 0)])
        windows = sliding_window_view(padded, (side, side), (0, 1))[::stride, ::stride]
        weight = tensors[f"{prefix}{name}.weight"]
        values = np.einsum("yxchw,ochw->yxo" if channels else "yxchw,cihw->yxc", windows, weight)
        norm = prefix + norm
        values = (values - tensors[f"{norm}.running_mean"]) / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        values = values * tensors[f"{norm}.weight"] + tensors[f"{norm}.bias"]
        return np.maximum(values, 0) if relu else values

    values = (np.asarray(image) / 255 - MEAN) / STD
    for prefix, is_residual, convolutions in BLOCKS:
        shortcut = values
        for convolution in convolutions:
            values = convolve(values, prefix, *convolution)
        if is_residual:
            values = values + shortcut
    features = convolve(values.mean(axis=(0, 1), keepdims=True), "", *HEAD).ravel()
    return tensors["classifier.weight"] @ features + tensors["classifier.bias"]


def write_checkpoint(folder, tensors=None, **config):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    safetensors.numpy.save_file(tensors or random_tensors(), folder / "model.safetensors")
    return folder


def publish(hub, folder, revision="main"):
    for file in ("config.json", "model.safetensors"):
        # The hub redirects to where it keeps a file.
        stored = hub.serve((folder / file).read_bytes())
        hub.serve(b"", headers={"Location": stored}, status=302, path=f"/maker/net/resolve/{revision}/{file}")
