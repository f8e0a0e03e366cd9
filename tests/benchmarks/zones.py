"""A seeded replay of the automatic zone, beside Wingman Jr.'s controller as its makers describe it."""

import itertools
import random
import statistics
from collections import deque

from hearthgate.policy.zones import CountedPicture, Zone, ZoneState, observe

# Wingman Jr.'s published rates stand in for ours, whose catch rate is unmeasured.
FALSE_BLOCKS = {Zone.TRUSTED: 0.004, Zone.NEUTRAL: 0.015, Zone.UNTRUSTED: 0.10}
CAUGHT = {Zone.TRUSTED: 0.66, Zone.NEUTRAL: 0.77, Zone.UNTRUSTED: 0.91}
PRECISIONS = {zone: CAUGHT[zone] / (CAUGHT[zone] + FALSE_BLOCKS[zone]) for zone in Zone}
SECONDS_A_PICTURE = 1.0
GIVE_UP = 5000


class Hearthgate:
    def __init__(self):
        self._state, self._numbers = ZoneState(), itertools.count(1000)
        self.zone = self._state.zone

    def see(self, blocked):
        number = next(self._numbers)
        picture = CountedPicture(number, PRECISIONS[self.zone] if blocked else 0)
        self._state = observe(self._state, picture, Zone.TRUSTED, number * SECONDS_A_PICTURE)
        self.zone = self._state.zone


class Wingman:
    def __init__(self):
        self.zone, self._verdicts = Zone.NEUTRAL, deque(maxlen=200)

    def see(self, blocked):
        self._verdicts.append(blocked)
        if len(self._verdicts) > 50:
            share = sum(self._verdicts) / len(self._verdicts) * PRECISIONS[self.zone]
            zone = Zone.TRUSTED if share < 0.04 else Zone.NEUTRAL if share < 0.18 else Zone.UNTRUSTED
            if zone != self.zone:
                self.zone = zone
                self._verdicts.clear()


def browse(controller, chance, unsafe_share):
    rates = CAUGHT if chance.random() < unsafe_share else FALSE_BLOCKS
    controller.see(chance.random() < rates[controller.zone])


def pictures_until(controller, zone, chance, unsafe_share):
    for count in range(GIVE_UP):
        if controller.zone == zone:
            return count
        browse(controller, chance, unsafe_share)
    return GIVE_UP


def replay(kind, trials=400, clean_pictures=300_000):
    chance, figures = random.Random(2027), {}
    for name, unsafe_share in (("all unsafe", 1.0), ("30% unsafe", 0.3)):
        tightening, relaxing = [], []
        for _ in range(trials):
            controller = kind()
            for _ in range(200):
                browse(controller, chance, 0)
            pictures_until(controller, Zone.TRUSTED, chance, 0)
            tightening.append(pictures_until(controller, Zone.UNTRUSTED, chance, unsafe_share))
            relaxing.append(pictures_until(controller, Zone.TRUSTED, chance, 0))
        figures[name] = statistics.median(tightening)
    figures["back to trusted"] = statistics.median(relaxing)
    controller, untrusted = kind(), 0
    for _ in range(clean_pictures):
        browse(controller, chance, 0)
        untrusted += controller.zone == Zone.UNTRUSTED
    return figures | {"clean in untrusted": untrusted / clean_pictures}


def run(report):
    ours, theirs = replay(Hearthgate), replay(Wingman)
    for name in ("all unsafe", "30% unsafe"):
        report.figure(f"Pictures from trusted to untrusted, {name}", ours[name], theirs[name])
    report.figure(
        "Clean pictures from untrusted to trusted", ours["back to trusted"], theirs["back to trusted"]
    )
    shares = (100 * figures["clean in untrusted"] for figures in (ours, theirs))
    report.figure("Clean browsing spent in untrusted, %", *shares)
