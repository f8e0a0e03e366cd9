"""The memory and the descriptors of every process of the box, however short its life."""

import re
import statistics
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

READING_SECONDS = 0.5
# A process has the first role whose words are in its command line.
ROLES = {
    "admin": "--only admin",
    "dns": "--only dns",
    "proxy": "--only proxy",
    "workers": "sandboxed.main",
    "second opinion": "sandboxed.second_opinion",
    "document workers": "sandboxed.documents.main",
    "couriers": "alerts.courier",
    "commands": "",
}


class Use(NamedTuple):
    """What one process uses. Memory is in MB of a million bytes."""

    rss: float
    pss: float
    heap: float
    """The part of its PSS that no file backs. A leak shows here, and other programs do not move it."""
    descriptors: int


class Reading(NamedTuple):
    time: float
    uses: dict[str, list[Use]]

    def total(self, field, roles=ROLES):
        return sum(getattr(use, field) for role in roles for use in self.uses.get(role, ()))


class Gauge:
    def __init__(self, state):
        self.state, self.readings = state, []
        self.peak_pss = self.peak_alone = 0

    def watch(self, done):
        while not done.wait(READING_SECONDS):
            processes, uses = self._processes(), defaultdict(list)
            for process, role in processes.items():
                with suppress(psutil.Error, OSError, KeyError):
                    use = _use_of(process)
                    uses[role].append(use)
            self.readings.append(reading := Reading(time.monotonic(), dict(uses)))
            if reading.total("pss") > self.peak_pss:
                self.peak_pss = reading.total("pss")
                self.peak_alone = max(self.peak_alone, reading.total("heap") + _mapped_files(processes))

    def peak(self, field, roles=ROLES):
        return max(reading.total(field, roles) for reading in self.readings)

    def most_at_once(self, role):
        return max(len(reading.uses.get(role, ())) for reading in self.readings)

    def trend(self, since, field, roles=ROLES):
        """The medians of the first and of the last quarter of the readings since then."""
        totals = [reading.total(field, roles) for reading in self.readings if reading.time >= since]
        quarter = max(1, len(totals) // 4)
        return statistics.median(totals[:quarter]), statistics.median(totals[-quarter:])

    def _processes(self):
        """The role of each process that works on the box's state folder, and of each that those started."""
        roles = {}
        for parent in psutil.Process().children():
            command = _command_of(parent)
            if f"--state-dir {self.state} " in command:
                roles[parent] = _role_of(command)
                with suppress(psutil.Error):
                    for child in parent.children(recursive=True):
                        # Until it has started its own program, a child shows its parent's memory.
                        if (own := _command_of(child)) != command:
                            roles[child] = _role_of(own)
        return roles


def _command_of(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def _role_of(command):
    return next(role for role, words in ROLES.items() if words in command)


def _use_of(process):
    rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    sizes = {name: int(size) * 1024 / 1e6 for name, size in re.findall(r"(\w+): +(\d+) kB", rollup)}
    return Use(sizes["Rss"], sizes["Pss"], sizes["Pss_Anon"], process.num_fds())


def _mapped_files(processes):
    """The MB of files that are mapped in, each as fully as any one process has it.

    PSS shares a library's pages with every program that has it loaded, the tests included. On a real box
    there is nobody else to pay for them.
    """
    most = Counter()
    for process in processes:
        with suppress(psutil.Error):
            most |= Counter({mapped.path: mapped.rss - mapped.anonymous for mapped in process.memory_maps()})
    return most.total() / 1e6
