"""The report's plots, as SVG."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.special import ndtri

from hearthgate_models.audit.groups import Comparison
from hearthgate_models.audit.invariance import Effect, worst_verdicts
from hearthgate_models.audit.roc import Accuracy
from hearthgate_models.calibrate import Rate
from hearthgate_models.manifest import ZONES

# These two can be told apart with any kind of colour blindness.
BLUE = "#0072b2"
ORANGE = "#d55e00"
MARKERS = dict(zip(ZONES, "os^", strict=True))
DET_TICKS = np.array([0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.99])
# A dollar sign in a group's name is not mathematics, and the same audit gives the same bytes.
STYLE = matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "audit"})


@STYLE
def flips(effects: Sequence[Effect]) -> bytes:
    """Plot a row for each family, which shows its worst change in each zone."""
    families = list(dict.fromkeys(effect.family for effect in effects))
    figure = Figure((8, 1.3 + 0.27 * len(families)), layout="constrained")
    for zone, axes in zip(ZONES, figure.subplots(1, len(ZONES), sharex=True, sharey=True), strict=True):
        worst = [worst_verdicts(effects, family, zone) for family in families]
        rows = np.arange(len(families))
        for offset, colour, label, rates in (
            (-0.2, ORANGE, "blocked, then passed", [verdicts.to_passed for verdicts in worst]),
            (0.2, BLUE, "passed, then blocked", [verdicts.to_blocked for verdicts in worst]),
        ):
            shares = [rate.value for rate in rates]
            style = {"linewidth": 0.6}
            axes.barh(
                rows + offset, shares, 0.4, xerr=_errors(rates), error_kw=style, color=colour, label=label
            )
        axes.set(title=zone, yticks=rows, yticklabels=families, ylim=(len(families) - 0.4, -0.6))
        # The scale is linear up to 1% and logarithmic past it, so that pairs do not dwarf everything else.
        axes.set_xscale("symlog", linthresh=0.01, linscale=0.5)
        axes.set_xticks([0, 0.01, 0.1, 1], ["0", "1%", "10%", "100%"])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return _svg(figure)


@STYLE
def groups(comparison: Comparison) -> bytes:
    """Plot each group's rate, with its interval."""
    figure = Figure((5, 0.6 + 0.25 * len(comparison.groups)), layout="constrained")
    axes = figure.subplots()
    rates = [group.rate for group in comparison.groups]
    names = [group.name[:30] for group in comparison.groups]
    axes.errorbar([rate.value for rate in rates], range(len(rates)), xerr=_errors(rates), fmt="o", color=BLUE)
    axes.set(yticks=range(len(rates)), yticklabels=names, ylim=(len(rates) - 0.5, -0.5), xlim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _svg(figure)


@STYLE
def curves(accuracy: Accuracy) -> bytes:
    """Plot the ROC and DET curves, with a mark for each zone."""
    figure = Figure((8, 3.8), layout="constrained")
    roc, det = figure.subplots(1, 2)

    def draw(
        false_blocks: Sequence[float], catches: Sequence[float], style: str, label: str, colour: str
    ) -> None:
        roc.plot(false_blocks, catches, style, label=label, color=colour)
        deviates = ndtri(np.clip([false_blocks, 1 - np.array(catches)], DET_TICKS[0], DET_TICKS[-1]))
        det.plot(*deviates, style, color=colour)

    curve = accuracy.curve
    draw([point.false_block_rate for point in curve], [point.catch_rate for point in curve], "-", "", BLUE)
    for zone, result in accuracy.zones.items():
        draw([result.blocked["safe"].value], [result.caught.value], MARKERS[zone], zone, ORANGE)
    roc.set(title="ROC", xlabel="safe pictures blocked", ylabel="unsafe pictures caught")
    det.set(title="DET", xlabel="safe pictures blocked", ylabel="unsafe pictures missed")
    for axis in (roc.xaxis, roc.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    for axis in (det.xaxis, det.yaxis):
        axis.set_ticks(ndtri(DET_TICKS), [f"{100 * tick:g}%" for tick in DET_TICKS])
    roc.legend(loc="lower right")
    return _svg(figure)


def _errors(rates: Sequence[Rate]) -> list[list[float]]:
    """Return the lengths of the error bars below and above each rate."""
    return [
        [max(0, rate.value - rate.low) for rate in rates],
        [max(0, rate.high - rate.value) for rate in rates],
    ]


def _svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return file.getvalue()
