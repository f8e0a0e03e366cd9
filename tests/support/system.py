"""What some tests need from the machine, and why they skip without it."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest


def needs(*programs, root=False):
    missing = [program for program in programs if not shutil.which(program)]
    if root and os.geteuid() != 0:
        return pytest.mark.skip(reason="needs root")
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


@contextmanager
def small_disk(folder, megabytes):
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
