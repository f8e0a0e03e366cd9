"""Reads a model.safetensors file, in any of the float types that PyTorch trains in."""

import numpy as np
from safetensors import SafetensorError, deserialize

from hearthgate_models.builder.layers import Doubles
from hearthgate_models.errors import ModelError

WEIGHTS_FILE = "model.safetensors"

_NUMPY_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2"}
_GIT_LFS_POINTER = b"version https://git-lfs"
# The transformers library wraps a timm network in a module of this name.
_WRAPPER = "timm_model."


def read_tensors(content: bytes) -> dict[str, Doubles]:
    """Return the tensors by timm's names, less the counters of training. Raises `ModelError`."""
    if content.startswith(_GIT_LFS_POINTER):
        raise ModelError(f"{WEIGHTS_FILE} is only a Git LFS pointer. Run `git lfs pull` in its folder")
    try:
        stored = deserialize(content)  # type: ignore[no-untyped-call]
    except SafetensorError as error:
        raise ModelError(f"{WEIGHTS_FILE} is damaged or cut short: {error}") from error
    return {
        name.removeprefix(_WRAPPER): _values(name, tensor["dtype"], tensor["data"]).reshape(tensor["shape"])
        for name, tensor in stored
        if not name.endswith("num_batches_tracked")
    }


def _values(name: str, stored_type: str, data: bytes) -> Doubles:
    if stored_type == "BF16":
        # NumPy has no bfloat16, which is the upper half of a float32.
        values = (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
    elif stored_type in _NUMPY_TYPES:
        values = np.frombuffer(data, _NUMPY_TYPES[stored_type])
    else:
        raise ModelError(f"the tensor {name} is {stored_type}. Only F64, F32, F16 and BF16 weights are read")
    if not np.isfinite(values).all():
        raise ModelError(f"the tensor {name} holds NaN or infinity")
    return np.asarray(values, np.float64)
