"""The process that clusters or trains: its result as JSON on standard output, or one line of error."""

import json
import os
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from hearthgate.errors import UserError
from hearthgate.learning.examples import unsafe_cards
from hearthgate.learning.jobs import learning_model
from hearthgate.learning.training import train
from hearthgate.store.database import open_settings
from hearthgate.store.learning.categories import load_training_sets
from hearthgate.store.learning.embeddings import load_embeddings, save_clusters
from hearthgate.store.learning.trainings import categories_in_force, promote
from hearthgate_models.classifier import Classifier
from hearthgate_models.custom_categories import parse_categories, serialise_categories
from hearthgate_models.errors import ModelError
from hearthgate_models.library import current_model

# Below the scan workers, so that browsing never waits for learning.
NICENESS = 10


def cluster_job(state_dir: Path, count: int | None = None) -> int:
    from hearthgate.learning.clustering import cluster

    manifest = learning_model(state_dir)
    members = cluster(load_embeddings(state_dir, manifest.embedding_version), count)
    save_clusters(state_dir, manifest.embedding_version, members)
    return len({number for number, _ in members.values()})


def train_job(state_dir: Path, dry_run: bool = False) -> list[dict[str, Any]]:
    manifest = learning_model(state_dir)
    with closing(open_settings(state_dir)) as db:
        training_sets = load_training_sets(db, manifest.embedding_version)
        current = parse_categories(manifest.embedding_version, categories_in_force(db))
        if not (training_sets or current):
            raise UserError("There is nothing to train on. Name a cluster, or teach from a folder, first.")
        kept, cards = (
            load_embeddings(state_dir, manifest.embedding_version),
            unsafe_cards(Classifier(current_model(state_dir))),
        )
        categories, report = train(training_sets, kept, cards, current, manifest.thresholds["untrusted"])
        if not dry_run:
            promote(
                db,
                manifest.embedding_version,
                serialise_categories(manifest.embedding_version, categories),
                report,
            )
    return report


def main(state_dir: Path, job: str, options: dict[str, Any]) -> None:
    os.nice(NICENESS)
    try:
        print(json.dumps((train_job if job == "train" else cluster_job)(state_dir, **options)))
    except (UserError, ModelError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3]))
