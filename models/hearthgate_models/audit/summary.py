"""An audit's main findings, as lines for a terminal."""

from collections.abc import Iterator

from hearthgate_models.audit.statistics import SIGNIFICANCE
from hearthgate_models.audit.study import Audit


def summarise(audit: Audit) -> Iterator[str]:
    if audit.pictures:
        yield f"Blocked, of {len(audit.pictures)} ordinary pictures:"
        yield from (f"  {method:<26}{rate}" for method, rate in audit.false_blocks.items())
        yield f"{'Flips, by the worst change:':<28}" + "".join(f"{zone:>10}" for zone in audit.thresholds)
    for family in dict.fromkeys(effect.family for effect in audit.effects):
        members = [effect for effect in audit.effects if effect.family == family]
        worst = (max(each.zones[zone].flipped.value for each in members) for zone in audit.thresholds)
        yield f"  {family:<26}" + "".join(f"{share:>10.2%}" for share in worst)
    if audit.comparisons:
        differing = [each for each in audit.comparisons if each.corrected_p_value < SIGNIFICANCE]
        yield f"Groups differ in {len(differing)} of {len(audit.comparisons)} comparisons"
        yield from (f"  by {each.column}, {each.measure}" for each in differing)
    if audit.accuracy:
        yield f"Area under the ROC curve: {audit.accuracy.auc}"
        yield from (
            f"  {'caught in ' + zone:<26}{each.caught}" for zone, each in audit.accuracy.zones.items()
        )
    else:
        yield "The catch rate is unmeasured: see --graded"
