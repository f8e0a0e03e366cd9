"""Taking a tour of the admin site or the commands, for a usual household and one of ten times the size.

`households.USUAL` has the sizes. A route or a command that its tour lacks stops the benchmark.
"""

from collections import defaultdict
from contextlib import contextmanager
from statistics import median

from hearthgate.updates.layout import Layout
from hearthgate_models.library import current_model
from tests.benchmarks.households import Household
from tests.moving_in.exports import adguard
from tests.scan.coral.stand_ins import compiled_file, network_of
from tests.support.admin import set_password
from tests.support.box import Box
from tests.support.client import Client
from tests.support.destinations import web_hook
from tests.support.pictures import CARD, fresh

SLOWEST_SHOWN = 3
HIDDEN_PICTURES = 20
PASSPHRASE = "a-long-passphrase"


class Timings:
    """The CPU milliseconds of each use, by its kind, and the routes or commands that were used."""

    def __init__(self):
        self.by_kind = defaultdict(dict)
        self.used = set()

    def add(self, kind, entry, use, milliseconds):
        self.used.add(entry)
        times = self.by_kind[kind]
        times[use] = max(milliseconds, times.get(use, 0))


def run_tour(lab, tour, everything, left_out):
    """Print the median and the slowest few of each kind. `left_out` has the starts of entries, by why."""
    excused = tuple(start for starts in left_out.values() for start in starts)
    usual, large = Timings(), Timings()
    for times, timings in ((1, usual), (10, large)):
        household = Household(times)
        with _filtering(lab, household, times * HIDDEN_PICTURES) as state, web_hook() as hook:
            tour(state, household, hook, timings)
        missing = sorted(entry for entry in everything - timings.used if not entry.startswith(excused))
        assert not missing, f"The tour lacks these: {missing}"
    lab.figure(f"Left out, of {len(everything)}", len(everything - usual.used))
    for kind, times in usual.by_kind.items():
        larger = large.by_kind[kind]
        medians = (median(each.values()) for each in (larger, times))
        lab.figure(f"CPU ms, median {kind} at ten times the size, beside the usual", *medians)
        slowest = [sorted(each, key=each.get, reverse=True)[:SLOWEST_SHOWN] for each in (larger, times)]
        for use in dict.fromkeys(slowest[0] + slowest[1]):
            lab.figure(f"The same, `{use}`", larger[use], times[use])


@contextmanager
def _filtering(lab, household, hidden_pictures):
    """Yield the state folder of a household whose DNS and proxy are running, with pictures in Review."""
    state = _installed_state(lab.new_folder())
    household.fill(state)
    with Box(state, "--only", "dns", "--only", "proxy", "--workers", 1, "--upstream-ca", lab.root) as box:
        client = Client(box)
        client.set("--profile", "Person2")
        for _ in range(hidden_pictures):
            client.get(lab.publish(fresh(CARD), ".png"))
        set_password(box)
        yield state


def _installed_state(root):
    """Return the state folder of what passes for an installed box, so that it offers updates."""
    layout = Layout(root)
    for folder in (layout.state, layout.versions / "0.1.0-bench", layout.repository.parent):
        folder.mkdir(parents=True)
    layout.link.symlink_to(layout.versions / "0.1.0-bench")
    layout.repository.write_text("https://git.test/hearthgate.git")
    return layout.state


def export_of(household):
    return adguard(user_rules=household.written_rules(), dns={}, dhcp={}).encode()


def compiled_model(state):
    return compiled_file(network_of(current_model(state)))
