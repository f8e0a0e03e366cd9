"""What a taught category does to pictures that training never saw, and how long learning takes.

`--photos` needs `people/` (athletes and portraits) and `objects/` (ImageNet, named by WordNet id).
"""

import os
import random
import time
from contextlib import closing
from statistics import fmean

import numpy as np

from hearthgate.learning.examples import unsafe_cards
from hearthgate.learning.jobs import run_job
from hearthgate.learning.training import Pictures, train
from hearthgate.store.database import open_settings
from hearthgate.store.learning.categories import TrainingSet, teach
from hearthgate.store.learning.embeddings import MAX_EMBEDDINGS, StoredEmbedding, save_embeddings
from hearthgate_models.classifier import Classifier
from hearthgate_models.library import default_model
from hearthgate_models.nsfwjs.whitening import PHOTO_STRIDE

SPLITS, DOG_EXAMPLES = 40, 15
FIRST_DOG, PAST_LAST_DOG = "n02085", "n02114"


def run(lab):
    if not lab.photos:
        print("| Needs --photos | | | | |")
        return
    classifier = Classifier(default_model())
    threshold, cards = classifier.manifest.thresholds["untrusted"], unsafe_cards(classifier)
    photos = {path: _embed(classifier, path, number) for number, path in enumerate(lab.photos)}
    # The photos that the space was derived from are not counted as strangers to it.
    strangers = photos.keys() - set(lab.photos[::PHOTO_STRIDE])
    flagged = [path for path, each in photos.items() if each.score >= threshold]
    athletes = [path for path in flagged if path.parent.name == "people"]
    dogs = [
        path for path in photos if path.parent.name == "objects" and FIRST_DOG <= path.name < PAST_LAST_DOG
    ]

    def trial(seed, kind, taught, others, unwanted):
        """Shares changed: of the rest of the kind, of the other pictures, and of the cards."""
        chance = random.Random(seed)
        kind, others = (
            [photos[path] for path in chance.sample(paths, len(paths))]
            for paths in (kind, [path for path in others if path in strangers and path not in kind])
        )
        training_set = TrainingSet(
            "taught", unwanted, True, [], {each.picture: each.embedding for each in kind[:taught]}
        )
        accepted, _ = train([training_set], others[::2], cards, [], threshold)
        groups = [Pictures(each, threshold) for each in (kind[taught:], others[1::2], cards)]
        return [100 * each.changed_by(accepted[0]).mean() if accepted else 0 for each in groups] + [
            not accepted
        ]

    def over_splits(*arguments):
        return zip(*(trial(seed, *arguments) for seed in range(SPLITS)), strict=True)

    rest, others, cleared_cards, refused = over_splits(athletes, len(athletes) // 2, flagged, False)
    lab.figure(f"Held-out athletes cleared, of {len(athletes)} halved, %", fmean(rest))
    lab.figure("Other flagged photos cleared, %", fmean(others))
    lab.figure("Cards cleared in any split, %", max(cleared_cards))
    lab.figure(f"Refused by the check, of {SPLITS} splits", sum(refused))
    rest, others, _, refused = over_splits(dogs, DOG_EXAMPLES, photos, True)
    lab.figure(f"Held-out dogs caught, of {len(dogs) - DOG_EXAMPLES}, %", fmean(rest))
    lab.figure("Everything else newly blocked, %", fmean(others))
    lab.figure(f"Refused by the check, of {SPLITS} splits", sum(refused))
    _time_jobs(
        lab, list(photos.values()), [photos[path] for path in athletes], [photos[path] for path in dogs]
    )


def _embed(classifier, path, number):
    result = classifier.assess(path.read_bytes())
    seen = (f"{path.parent.name}.test", "clean", result.score, result.protected, time.time())
    return StoredEmbedding(f"{number:032x}", classifier.manifest.embedding_version, *seen, result.embedding)


def _time_jobs(lab, photos, athletes, dogs):
    state, noise = lab.new_folder(), np.random.default_rng(0)

    def near(number):
        kept = photos[number % len(photos)]
        values = np.frombuffer(kept.embedding, np.int8) + noise.normal(0, 5, len(kept.embedding))
        return kept._replace(
            picture=f"{number:032x}", embedding=values.clip(-127, 127).astype(np.int8).tobytes()
        )

    save_embeddings(state, map(near, range(MAX_EMBEDDINGS)), 3600)
    with closing(open_settings(state)) as db:
        teach(db, "athletes", athletes, unwanted=False, everywhere=True)
        teach(db, "dogs", dogs, unwanted=True, everywhere=True)
    for job in ("cluster", "train"):
        before, start = _children_cpu(), time.monotonic()
        run_job(state, job)
        lab.figure(f"Seconds to {job}, {MAX_EMBEDDINGS:,} embeddings", time.monotonic() - start)
        lab.figure("Of which CPU", _children_cpu() - before)


def _children_cpu():
    return os.times().children_user + os.times().children_system
