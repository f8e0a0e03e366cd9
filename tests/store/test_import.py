import subprocess
import sys

SCRIPT = """
import sys
import hearthgate.store.database
assert "sqlite_utils" in sys.modules and "numpy" not in sys.modules
import numpy
"""


def test_the_store_loads_no_numpy_and_leaves_it_importable():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
