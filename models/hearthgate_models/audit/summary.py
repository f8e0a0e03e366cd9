"""An audit's main findings, as lines for a terminal."""

from collections.abc import Iterator

from hearthgate_models.audit.invariance import worst_verdicts
from hearthgate_models.audit.statistics import SIGNIFICANCE
from hearthgate_models.audit.study import Audit


def summarise(audit: Audit) -> Iterator[str]:
    if audit.pictures:
        yield f"Blocked, of {len(audit.pictures)} ordinary pictures:"
        yield from (f"  {method:<26}{rate}" for method, rate in audit.false_blocks.items())
        yield f"{'Flips, by the worst change:':<28}" + "".join(f"{zone:>10}" for zone in audit.thresholds)
    for family in dict.fromkeys(effect.family for effect in audit.effects):
        worst = (worst_verdicts(audit.effects, family, zone).flipped.value for zone in audit.thresholds)
        yield f"  {family:<26}" + "".join(f"{share:>10.2%}" for share in worst)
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
