"""`make bench`: each figure beside a peer's, from the same run. docs/performance.md has the method."""

import argparse
import compileall
import importlib
from pathlib import Path

from tests.benchmarks.lab import Lab
from tests.benchmarks.machine import describe_machine, lacking

PARTS = (
    "pictures",
    "formats",
    "traffic",
    "origins",
    "sockets",
    "interfaces",
    "connections",
    "pages",
    "thumbnails",
    "zones",
    "screen_time",
    "drawings",
    "collages",
    "names",
    "upstreams",
    "admin",
    "commands",
    "reports",
    "alerts",
    "sites",
    "learning",
    "video",
    "documents",
    "losses",
    "scale",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of: {', '.join(PARTS)}")
parser.add_argument("--photos", type=Path, help="a folder of ordinary JPEGs, instead of drawn ones")
parser.add_argument("--pages", type=Path, default=Path("/usr/share/doc"), help="a folder of ordinary HTML")
parser.add_argument("--clips", type=Path, help="a folder of ordinary MP4 and WebM files")
parser.add_argument("--documents", type=Path, help="a folder of ordinary PDFs, EPUBs and archives")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")

# As in an installed copy, so that start-up times leave out compiling.
for folder in ("appliance", "models", "web_admin"):
    compileall.compile_dir(Path(__file__).parents[2] / folder, quiet=1)

print(describe_machine())
for part in arguments.parts or PARTS:
    if missing := lacking(part):
        print(f"\nLeft out: {part}, which needs {' and '.join(missing)}.")
        continue
    print(f"\n## {part}\n\n| figure | Hearthgate | beside | ratio |\n|---|---|---|---|")
    with Lab(arguments.photos, arguments.pages, arguments.clips, arguments.documents) as lab:
        importlib.import_module(f"tests.benchmarks.{part}").run(lab)
