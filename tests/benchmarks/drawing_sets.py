"""Harmless pictures that are not photos, taken from their packages into `.bench/`. None is committed.

Each kind is a folder, and `labels.csv` gives each hand emoji its vendor and skin tone, for the audit.
"""

import csv
import json
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from PIL import Image

from hearthgate_models.decode.limits import is_too_small

SETS = Path(__file__).parents[2] / ".bench" / "drawings"
VENDORS = ("apple", "google", "twitter", "facebook")
EMOJI_VERSION = "16.0.0"
OTHER_EMOJI = 150
SKIN_TONES = {
    "1F3FB": "light",
    "1F3FC": "medium-light",
    "1F3FD": "medium",
    "1F3FE": "medium-dark",
    "1F3FF": "dark",
}
# Each is a kind, its Debian 12 package, the files to choose from, and how many to take.
DEBIAN_SETS = (
    ("game art", "supertux-data", "**/images/**/*.png", 500),
    ("painted characters", "wesnoth-1.16-data", "**/core/images/portraits/**/*.png", 200),
    ("stamps", "tuxpaint-stamps-default", "**/stamps/**/*.png", 500),
    ("clip art", "openclipart-png", "**/png/**/*.png", 600),
    ("icons", "oxygen-icon-theme", "**/128x128/**/*.png", 250),
    ("maps", "kgeography-data", "**/kgeography/*.png", 250),
    ("charts", "python-scipy-doc", "**/_images/*.png", 250),
    ("screenshots", "debian-handbook", "**/en-US/images/*.png", 250),
)


def fetch_sets():
    """Return a row of labels for each picture, and download the packages (1 GB) the first time."""
    labels = SETS / "labels.csv"
    if not labels.exists():
        shutil.rmtree(SETS, ignore_errors=True)
        rows = [row for vendor in VENDORS for row in _emoji(vendor)]
        rows += [row for source in DEBIAN_SETS for row in _debian(*source)]
        with labels.open("w", newline="") as file:
            writer = csv.DictWriter(file, ["file", "kind", "vendor", "skin tone"])
            writer.writeheader()
            writer.writerows(rows)
    with labels.open(newline="") as file:
        return list(csv.DictReader(file))


def _emoji(vendor):
    with tempfile.TemporaryDirectory() as folder:
        package = f"emoji-datasource-{vendor}@{EMOJI_VERSION}"
        subprocess.run(
            ["npm", "pack", "--silent", package], cwd=folder, check=True, stdout=subprocess.DEVNULL
        )
        wanted = ["package/emoji.json", f"package/img/{vendor}/64"]
        subprocess.run(["tar", "xf", *Path(folder).glob("*.tgz"), *wanted], cwd=folder, check=True)
        catalogue, pictures = (Path(folder, name) for name in wanted)
        entries = [entry for entry in json.loads(catalogue.read_bytes()) if entry[f"has_img_{vendor}"]]
        hands = [entry for entry in entries if entry["subcategory"].startswith("hand")]
        for entry in hands:
            variants = entry.get("skin_variations", {})
            tones = {name: variants[code] for code, name in SKIN_TONES.items() if code in variants}
            for tone, variant in ({"yellow": entry} | tones).items():
                if variant[f"has_img_{vendor}"]:
                    row = _keep(pictures / variant["image"], "hand emoji", f"{vendor}-{variant['image']}")
                    yield row | {"vendor": vendor, "skin tone": tone}
        others = [entry for entry in entries if entry not in hands]
        for entry in random.Random(vendor).sample(others, OTHER_EMOJI):
            yield _keep(pictures / entry["image"], "other emoji", f"{vendor}-{entry['image']}")


def _debian(kind, package, pattern, count):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True, capture_output=True)
        subprocess.run(["dpkg-deb", "--extract", *Path(folder).glob("*.deb"), folder], check=True)
        paths = [path for path in sorted(Path(folder).glob(pattern)) if _is_scanned(path)]
        for number, path in enumerate(random.Random(kind).sample(paths, min(count, len(paths)))):
            yield _keep(path, kind, f"{number}-{path.name}")


def _is_scanned(path):
    """Icons pass unscanned, and would flatter the rates. The few huge files are no web pictures."""
    try:
        with Image.open(path) as image:
            return not is_too_small(image.size) and max(image.size) <= 4000
    except (OSError, Image.DecompressionBombError):
        return False


def _keep(path, kind, name):
    (SETS / kind).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, SETS / kind / name)
    return {"file": f"{kind}/{name}", "kind": kind}
