import argparse
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

import atheris

# An input that takes this long is reported as a hang.
INPUT_TIMEOUT_SECONDS = 10


def main():
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    targets = [module.name for module in modules if not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description="Fuzz one parser with atheris.")
    parser.add_argument("target", choices=targets)
    parser.add_argument("seconds", nargs="?", type=int, default=60)
    arguments = parser.parse_args()

    with atheris.instrument_imports(include=["hearthgate"]):
        target = importlib.import_module(f"tests.fuzz.{arguments.target}")

    # libFuzzer ends the process without unwinding, so a temporary folder would never be removed.
    # One folder for each target is reused instead, and a later run builds on what an earlier one found.
    corpus = Path(tempfile.gettempdir(), "hearthgate-fuzz", arguments.target)
    corpus.mkdir(parents=True, exist_ok=True)
    if hasattr(target, "seeds"):
        for number, seed in enumerate(target.seeds()):
            (corpus / f"seed-{number}").write_bytes(seed)

    options = [
        f"-max_total_time={arguments.seconds}",
        f"-max_len={target.MAX_BYTES}",
        f"-timeout={INPUT_TIMEOUT_SECONDS}",
    ]
    atheris.Setup([sys.argv[0], *options, str(corpus)], target.check)
    atheris.Fuzz()


main()
