"""What some tests need from the machine, and why they skip without it."""

import os
import shutil

import pytest


def needs(*programs, root=False):
    missing = [program for program in programs if not shutil.which(program)]
    if root and os.geteuid() != 0:
        return pytest.mark.skip(reason="needs root")
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")
