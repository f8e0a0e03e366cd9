"""The figures of docs/performance.md, and the tables that they come from."""

from tests.e2e.soak.gauge import ROLES
from tests.e2e.soak.traffic import Outcome

ORDINARY = ("photo", "photo_from_away", "page", "download", "video", "document", "television")


def print_report(soak):
    counts = {outcome: soak.traffic.counts(outcome) for outcome in Outcome}
    by_kind = [(kind, *(counts[outcome][kind] for outcome in Outcome)) for kind in sorted(soak.kinds)]
    _print_table(("request", *Outcome), by_kind)
    _print_table(("processes", "most at once", "peak RSS", "peak PSS", "heap", "descriptors"), _by_role(soak))
    _print_table(("figure", "result"), [*_of_traffic(soak, counts), *_of_memory(soak)])


def _print_table(columns, rows):
    print(f"\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")


def _by_role(soak):
    gauge = soak.gauge
    for role in ROLES:
        peaks = [round(gauge.peak(field, [role])) for field in ("rss", "pss")]
        trends = [_trend(soak, field, [role]) for field in ("heap", "descriptors")]
        yield role, gauge.most_at_once(role), *peaks, *trends


def _of_traffic(soak, counts):
    def share(name, outcome, kinds):
        answered = sum(counts[each][kind] for each in Outcome if each != Outcome.BROKEN_OFF for kind in kinds)
        return f"{name}, of {answered:,}", f"{sum(counts[outcome][kind] for kind in kinds):,}"

    cards = [kind for kind in soak.kinds if kind.startswith("card")]
    yield share("Test cards that reached a client", Outcome.WRONG, cards)
    yield share("The same through WireGuard", Outcome.WRONG, ["card_from_away"])
    yield share("Ordinary bodies altered", Outcome.WRONG, ORDINARY)
    yield share("Ordinary bodies withheld since a scanner failed", Outcome.WITHHELD, ORDINARY)
    yield share("Doubtful pictures that the second opinion cleared", Outcome.RIGHT, ["second_opinion"])
    yield share("Pages that opened on a spent budget", Outcome.WRONG, ["out_of_time"])
    requests = sum(each.total() for each in counts.values())
    yield f"Requests broken off, of {requests:,}", f"{counts[Outcome.BROKEN_OFF].total():,}"
    yield "TLS connections: new; resumed", "{new:,}; {resumed:,}".format_map(soak.traffic.handshakes)
    yield "Messages with alerts that arrived", len(soak.hook.messages)
    yield f"Acknowledged settings lost, of {len(soak.traffic.acknowledged):,}", len(soak.lost_settings())
    recoveries = soak.faults.recoveries
    yield (
        f"Slowest of {len(recoveries)} restarts of the three services",
        f"{max(recoveries, default=0):.1f} s",
    )


def _of_memory(soak):
    gauge = soak.gauge
    yield "Peak MB of the whole box: RSS; PSS", f"{gauge.peak('rss'):.0f}; {gauge.peak('pss'):.0f}"
    yield "Peak MB of PSS, if no other program shared its libraries", f"{gauge.peak_alone:.0f}"
    minutes = (gauge.readings[-1].time - soak.steady_since) / 60
    for name, field in (("MB of PSS", "pss"), ("MB of heap", "heap"), ("descriptors", "descriptors")):
        yield f"The whole box's {name}, over the last {minutes:.1f} minutes", _trend(soak, field, ROLES)


def _trend(soak, field, roles):
    return "{:.0f} to {:.0f}".format(*soak.gauge.trend(soak.steady_since, field, roles))
