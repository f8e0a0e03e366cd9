"""Derives a network's activation table from ordinary photos.

To derive one again: python -m hearthgate_models.nsfwjs.tables mobilenet_v2|inception_v3 PHOTO_FOLDER
"""

import sys
from pathlib import Path

from hearthgate_models.builder.activations import derive_table, format_table, photos_for_table
from hearthgate_models.nsfwjs.build import table_file
from hearthgate_models.nsfwjs.fetch import INCEPTION_V3, MOBILENET_V2, Fetcher, weights_folder
from hearthgate_models.nsfwjs.network import read_network


def main(name: str, folder: Path) -> None:
    pinned = {network.name: network for network in (MOBILENET_V2, INCEPTION_V3)}[name]
    network = read_network(Fetcher(weights_folder()).fetch(pinned))
    photos = (path.read_bytes() for path in photos_for_table(folder))
    table_file(pinned).write_text(format_table(derive_table(network, photos)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
