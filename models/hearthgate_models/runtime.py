"""Chooses between two TFLite runtimes: LiteRT, which is always installed, and its forerunner tflite-runtime.

Each is imported on demand, so that a process loads only one of them.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

LITERT = "ai_edge_litert"
TFLITE_RUNTIME = "tflite_runtime"
# Hearthgate needs NumPy 2. Older releases of tflite-runtime import under it, but cannot build an interpreter.
FIRST_FOR_NUMPY_2 = (2, 17)


def cpu_runtime() -> ModuleType:
    """Return LiteRT's interpreter module. LiteRT runs int8 several times faster than tflite-runtime does."""
    return import_module(f"{LITERT}.interpreter")


def coral_runtime() -> ModuleType:
    """Return tflite-runtime's interpreter module if that works here, and otherwise LiteRT's.

    tflite-runtime comes first because an owner installs it only to match their libedgetpu.
    """
    package = TFLITE_RUNTIME if _tflite_runtime_works() else LITERT
    return import_module(f"{package}.interpreter")


def _tflite_runtime_works() -> bool:
    if not find_spec(TFLITE_RUNTIME):
        return False
    major, minor, *_ = import_module(TFLITE_RUNTIME).__version__.split(".")
    return (int(major), int(minor)) >= FIRST_FOR_NUMPY_2
