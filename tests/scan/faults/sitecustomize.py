"""On a child's PYTHONPATH, this gives its network the fault that a file in $STAND_IN names."""

import os
import sys
from pathlib import Path

if any(word.startswith("hearthgate.scan.") for word in sys.orig_argv):
    from hearthgate_models.backend import Backend

    folder, infer = Path(os.environ["STAND_IN"]), Backend.infer

    def faulty(self, tensor):
        kind = type(self).__name__
        if (folder / f"{kind}.constant").exists():
            tensor = bytes(len(tensor))
        if (folder / f"{kind}.abort").exists():
            os.abort()
        if (key := folder / f"{kind}.read").exists():
            try:
                key.read_bytes()
            except PermissionError:
                print("the key was refused", file=sys.stderr)
        answer = infer(self, tensor)
        return bytes(len(answer)) if (folder / f"{kind}.zeros").exists() else answer

    Backend.infer = faulty
