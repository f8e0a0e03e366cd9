"""An audit's main findings, as lines for a terminal."""

from collections.abc import Iterable, Iterator

from hearthgate_models.audit.invariance import worst_verdicts
from hearthgate_models.audit.statistics import SIGNIFICANCE
from hearthgate_models.audit.study import Audit, false_blocks_in


def summarise(audit: Audit) -> Iterator[str]:
    if audit.pictures:
        yield f"Blocked, of {len(audit.pictures)} ordinary pictures:"
        yield from (f"  {method:<26}{rate}" for method, rate in audit.false_blocks.items())
        yield from _false_blocks_by_group(audit)
        yield _row("Flips, by the worst change:", audit.thresholds)
    for family in dict.fromkeys(effect.family for effect in audit.effects):
        worst = (worst_verdicts(audit.effects, family, zone).flipped.value for zone in audit.thresholds)
        yield _row(f"  {family}", (f"{share:.2%}" for share in worst))
    if audit.comparisons:
        differing = [
            comparison for comparison in audit.comparisons if comparison.corrected_p_value < SIGNIFICANCE
        ]
        yield f"Groups differ in {len(differing)} of {len(audit.comparisons)} comparisons"
        yield from (f"  by {comparison.column}, {comparison.measure}" for comparison in differing)
    if audit.accuracy:
        yield f"Area under the ROC curve: {audit.accuracy.auc}"
        for zone, result in audit.accuracy.zones.items():
            yield f"  {'caught in ' + zone:<26}{result.caught}"
    else:
        yield "The catch rate is unmeasured: see --graded"


def _false_blocks_by_group(audit: Audit) -> Iterator[str]:
    groups = {(comparison.column, comparison.measure): comparison.groups for comparison in audit.comparisons}
    for column in dict.fromkeys(comparison.column for comparison in audit.comparisons):
        by_zone = [groups[column, false_blocks_in(zone)] for zone in audit.thresholds]
        yield _row(f"Blocked, by {column}:", audit.thresholds)
        for in_each_zone in zip(*by_zone, strict=True):
            label = f"  {in_each_zone[0].name} ({in_each_zone[0].pictures})"
            yield _row(label, (f"{group.rate.value:.2%}" for group in in_each_zone))


def _row(label: str, cells: Iterable[str]) -> str:
    return f"{label:<28}" + "".join(f"{cell:>10}" for cell in cells)
