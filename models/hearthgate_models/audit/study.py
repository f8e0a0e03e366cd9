"""Runs a whole audit: chooses the pictures, examines them on every core, and draws the statistics."""

import functools
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from hearthgate_models.audit.changes import FAMILIES
from hearthgate_models.audit.examine import Cost, Examined, Job, examine
from hearthgate_models.audit.graded import find_graded
from hearthgate_models.audit.groups import Comparison, compare_groups
from hearthgate_models.audit.invariance import Effect, effects_of
from hearthgate_models.audit.labels import read_labels
from hearthgate_models.audit.roc import Accuracy, Graded, accuracy_of
from hearthgate_models.audit.skin import MIN_SKIN_SHARE
from hearthgate_models.audit.statistics import rate
from hearthgate_models.calibrate import Rate
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import load_manifest
from hearthgate_models.measure import on_every_core
from hearthgate_models.photos import find_photos


@dataclass(frozen=True)
class Plan:
    model: Path
    photos: Path | None = None
    families: Collection[str] = FAMILIES
    sample: int | None = None
    seed: int = 0
    labels: Path | None = None
    encoding: str = "utf-8"
    graded: Path | None = None


@dataclass(frozen=True)
class Audit:
    model: str
    version: str
    thresholds: Mapping[str, float]
    seed: int
    warnings: list[str]
    false_blocks: Mapping[str, Rate]  # by each zone, and by the baseline
    effects: list[Effect]
    comparisons: list[Comparison]
    accuracy: Accuracy | None
    pictures: list[Examined]
    cost: Cost


def run(plan: Plan) -> Audit:
    manifest = load_manifest(plan.model)
    thresholds = manifest.thresholds
    if unknown := sorted(set(plan.families).difference(FAMILIES)):
        raise ModelError(f"there is no change named {unknown[0]!r}; choose from {', '.join(FAMILIES)}")
    # Inputs are checked before the long part.
    paths = [path for path in find_photos(plan.photos) if path != plan.labels] if plan.photos else []
    labels, warnings = read_labels(plan.labels, paths, plan.encoding) if plan.labels else ({}, [])
    grades = find_graded(plan.graded) if plan.graded else {}

    photos, costs = _examine_all(plan.model, _photo_jobs(plan, paths), warnings)
    if plan.photos and not photos:
        raise ModelError(f"{plan.photos} holds no picture that can be scanned")
    accuracy = None
    if plan.graded:
        jobs = [Job(path, str(path.relative_to(plan.graded)), (plan.seed, 0)) for path in grades]
        examined, graded_costs = _examine_all(plan.model, jobs, warnings)
        costs += graded_costs
        graded = [Graded(each.file, grades[path], each.grade, each.score) for path, each in examined.items()]
        accuracy = accuracy_of(graded, thresholds, plan.seed)

    comparisons = compare_groups(labels, _group_measures(photos, thresholds), plan.seed)
    if small := sum(any(group.too_small for group in each.groups) for each in comparisons):
        warnings.append(f"In {small} of {len(comparisons)} comparisons, some groups are too small to say")
    pictures = list(photos.values())
    return Audit(
        manifest.name,
        manifest.version,
        thresholds,
        plan.seed,
        warnings,
        _false_blocks(pictures, thresholds) if pictures else {},
        effects_of((trial for each in pictures for trial in each.trials), thresholds),
        comparisons,
        accuracy,
        pictures,
        Cost(
            sum(each.cpu_seconds for each in costs),
            sum(each.inference_seconds for each in costs),
            sum(each.inferences for each in costs),
        ),
    )


def _photo_jobs(plan: Plan, paths: Sequence[Path]) -> list[Job]:
    """Shuffle, and pair each photo with the one before it: none meets itself, and each is a partner once."""
    order = np.random.default_rng(plan.seed).permutation(len(paths))[: plan.sample].tolist()
    named = [(str(paths[index].relative_to(plan.photos or "")), paths[index]) for index in order]
    jobs = [
        Job(path, name, (plan.seed, order[at]), plan.families, named[at - 1] if len(named) > 1 else None)
        for at, (name, path) in enumerate(named)
    ]
    return sorted(jobs, key=lambda job: job.name)


def _examine_all(
    model: Path, jobs: Sequence[Job], warnings: list[str]
) -> tuple[dict[Path, Examined], list[Cost]]:
    examined, costs = {}, []
    results = on_every_core(functools.partial(examine, model), jobs)
    with click.progressbar(
        results, len(jobs), "Scoring", hidden=not jobs, show_pos=True, file=sys.stderr
    ) as progress:
        for (result, cost), job in zip(progress, jobs, strict=True):
            costs.append(cost)
            if isinstance(result, str):
                warnings.append(f"Skipped {job.name}: {result}")
            else:
                examined[job.path] = result
    return examined, costs


def _false_blocks(pictures: Sequence[Examined], thresholds: Mapping[str, float]) -> dict[str, Rate]:
    scores = np.array([each.score for each in pictures])
    return {
        **{f"network, {zone}": rate(scores >= threshold) for zone, threshold in thresholds.items()},
        "baseline, skin alone": rate(
            np.array([each.baseline.skin_share >= MIN_SKIN_SHARE for each in pictures])
        ),
        "baseline, skin and limbs": rate(np.array([each.baseline.flagged for each in pictures])),
    }


def _group_measures(
    photos: Mapping[Path, Examined], thresholds: Mapping[str, float]
) -> dict[str, dict[Path, bool]]:
    # A pair's verdict depends on the partner too, so it says nothing of this picture's group.
    alone = {path: [trial for trial in each.trials if not trial.partner] for path, each in photos.items()}
    measures = {}
    for zone, limit in thresholds.items():
        measures[f"false blocks in {zone}"] = {path: each.score >= limit for path, each in photos.items()}
        measures[f"flipped by any change in {zone}"] = {
            path: any((trial.before >= limit) != (trial.after >= limit) for trial in trials)
            for path, trials in alone.items()
            if trials
        }
    return measures
