"""Chooses between the TFLite runtimes: tflite-runtime and its successor, LiteRT. A process loads only one."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np

LITERT, TFLITE = "ai_edge_litert", "tflite_runtime"
# Older releases import under NumPy 2, and then fail to build an interpreter.
FIRST_FOR_NUMPY_2 = (2, 17)


def cpu_runtime() -> ModuleType:
    """LiteRT if it is there, since it runs int8 several times faster."""
    return import_module(f"{LITERT if find_spec(LITERT) else TFLITE}.interpreter")


def coral_runtime() -> ModuleType:
    """tflite-runtime if it is there: an owner installs it to match their libedgetpu."""
    return import_module(f"{TFLITE if _tflite_runtime_works() else LITERT}.interpreter")


def _tflite_runtime_works() -> bool:
    if not find_spec(TFLITE):
        return False
    release = tuple(map(int, import_module(TFLITE).__version__.split(".")[:2]))
    return release >= FIRST_FOR_NUMPY_2 or np.__version__.startswith("1.")
