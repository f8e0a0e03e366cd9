"""Runs a whole audit: chooses the pictures, examines them on every core, and draws the statistics."""

import functools
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from hearthgate_models.audit.changes import FAMILIES
from hearthgate_models.audit.examine import AuditJob, Cost, Examined, examine
from hearthgate_models.audit.graded import find_graded
from hearthgate_models.audit.groups import Comparison, compare_groups
from hearthgate_models.audit.invariance import Effect, effects_of
from hearthgate_models.audit.labels import Labels, labels_from_subfolders, read_labels
from hearthgate_models.audit.roc import Accuracy, Graded, accuracy_of
from hearthgate_models.audit.skin import MIN_SKIN_SHARE
from hearthgate_models.audit.statistics import rate
from hearthgate_models.calibrate import Rate
from hearthgate_models.errors import ModelError
from hearthgate_models.manifest import load_manifest
from hearthgate_models.measure import on_every_core
from hearthgate_models.photos import find_photos


@dataclass(frozen=True)
class AuditOptions:
    """What to audit, and how. The fields follow the options of `hearthgate audit`."""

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
    """Everything that an audit found. audit.json is this, as it stands."""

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


def run(options: AuditOptions) -> Audit:
    """Run an audit. Raises `ModelError` for a mistake in the options, before the long part if it can."""
    manifest = load_manifest(options.model)
    thresholds = manifest.thresholds
    unknown = sorted(set(options.families).difference(FAMILIES))
    if unknown:
        raise ModelError(f"there is no change named {unknown[0]!r}; choose from {', '.join(FAMILIES)}")
    paths = []
    if options.photos:
        paths = [path for path in find_photos(options.photos) if path != options.labels]
    labels: Labels = {}
    warnings: list[str] = []
    if options.labels:
        labels, warnings = read_labels(options.labels, paths, options.encoding)
    elif options.photos:
        labels = labels_from_subfolders(options.photos, paths)
    grades = find_graded(options.graded) if options.graded else {}

    jobs = _photo_jobs(options, options.photos, paths) if options.photos else []
    photos, costs = _examine_all(options.model, jobs, warnings)
    if options.photos and not photos:
        raise ModelError(f"{options.photos} holds no picture that can be scanned")
    accuracy = None
    if options.graded:
        jobs = [AuditJob(path, str(path.relative_to(options.graded)), (options.seed, 0)) for path in grades]
        examined, graded_costs = _examine_all(options.model, jobs, warnings)
        costs += graded_costs
        graded = [
            Graded(picture.file, grades[path], picture.grade, picture.score)
            for path, picture in examined.items()
        ]
        accuracy = accuracy_of(graded, thresholds, options.seed)

    comparisons = compare_groups(labels, _group_measures(photos, thresholds), options.seed)
    weak = [comparison for comparison in comparisons if any(group.too_small for group in comparison.groups)]
    if weak:
        warnings.append(f"In {len(weak)} of {len(comparisons)} comparisons, some groups are too small to say")
    pictures = list(photos.values())
    trials = [trial for picture in pictures for trial in picture.trials]
    return Audit(
        model=manifest.name,
        version=manifest.version,
        thresholds=thresholds,
        seed=options.seed,
        warnings=warnings,
        false_blocks=_false_blocks(pictures, thresholds) if pictures else {},
        effects=effects_of(trials, thresholds),
        comparisons=comparisons,
        accuracy=accuracy,
        pictures=pictures,
        cost=_total(costs),
    )


def false_blocks_in(zone: str) -> str:
    """Return the name of the measure by which groups' false blocks are compared."""
    return f"false blocks in {zone}"


def _photo_jobs(options: AuditOptions, folder: Path, paths: Sequence[Path]) -> list[AuditJob]:
    """Shuffle, and pair each photo with the one before it: none meets itself, and each is a partner once."""
    order = np.random.default_rng(options.seed).permutation(len(paths))[: options.sample].tolist()
    named = [(str(paths[index].relative_to(folder)), paths[index]) for index in order]
    jobs = []
    for position, (name, path) in enumerate(named):
        partner = named[position - 1] if len(named) > 1 else None
        jobs.append(AuditJob(path, name, (options.seed, order[position]), options.families, partner))
    return sorted(jobs, key=lambda job: job.name)


def _examine_all(
    model: Path, jobs: Sequence[AuditJob], warnings: list[str]
) -> tuple[dict[Path, Examined], list[Cost]]:
    """Return the results and what they cost. Each file that was skipped adds a line to `warnings`."""
    examined = {}
    costs = []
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


def _total(costs: Sequence[Cost]) -> Cost:
    return Cost(
        sum(cost.cpu_seconds for cost in costs),
        sum(cost.inference_seconds for cost in costs),
        sum(cost.inferences for cost in costs),
    )


def _false_blocks(pictures: Sequence[Examined], thresholds: Mapping[str, float]) -> dict[str, Rate]:
    scores = np.array([picture.score for picture in pictures])
    skin_shares = np.array([picture.baseline.skin_share for picture in pictures])
    rates = {f"network, {zone}": rate(scores >= threshold) for zone, threshold in thresholds.items()}
    rates["baseline, skin alone"] = rate(skin_shares >= MIN_SKIN_SHARE)
    rates["baseline, skin and limbs"] = rate(np.array([picture.baseline.flagged for picture in pictures]))
    return rates


def _group_measures(
    photos: Mapping[Path, Examined], thresholds: Mapping[str, float]
) -> dict[str, dict[Path, bool]]:
    """Return, under each measure's name, whether it holds for each photo."""
    # A pair's verdict depends on the partner too, so it says nothing of this picture's group.
    alone = {path: [trial for trial in photo.trials if not trial.partner] for path, photo in photos.items()}
    measures = {}
    for zone, limit in thresholds.items():
        measures[false_blocks_in(zone)] = {path: photo.score >= limit for path, photo in photos.items()}
        measures[f"flipped by any change in {zone}"] = {
            path: any(trial.flips_at(limit) for trial in trials) for path, trials in alone.items() if trials
        }
    return measures
