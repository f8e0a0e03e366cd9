"""What goes wrong. Each fault is over, or is the box's to mend, when its method returns."""

import itertools
import random
import threading
import time
from contextlib import suppress

import psutil

FAULT_SECONDS = 2.5
DISK_MEGABYTES = 96
# Noon stays in one day, and so under one budget, when the clock is this far out.
CLOCK_OFFSETS = ("+10h", "-10h", "+0")


class Faults:
    def __init__(self, home, disk, clock):
        self.home, self.box, self.disk, self.clock = home, home.box, disk, clock
        self.recoveries, self._applying = [], threading.Lock()
        self._usual = itertools.cycle(
            (
                self.kill_a_worker,
                self.lose_the_upstream,
                self.freeze_a_worker,
                self.fill_the_disk,
                self.move_the_clock,
                self.damage_the_log,
            )
        )

    def suffer(self, seconds, *worse):
        """Take the usual faults in turn for so long. The worse ones come before every five."""
        deadline = time.monotonic() + seconds
        while True:
            for fault in itertools.chain(worse, itertools.islice(self._usual, 5)):
                fault()
                time.sleep(FAULT_SECONDS / 2)
                if time.monotonic() > deadline:
                    return

    def kill_a_worker(self):
        with suppress(ValueError, psutil.NoSuchProcess):
            self._youngest_worker().kill()

    def freeze_a_worker(self):
        with suppress(ValueError, psutil.NoSuchProcess):
            self._youngest_worker().suspend()

    def _youngest_worker(self):
        """The others are left to grow old, so that a leak in them would show."""
        return max(self.box.workers(), key=psutil.Process.create_time)

    def kill_any_subprocess(self):
        with suppress(IndexError, psutil.NoSuchProcess):
            random.choice(self.box.subprocesses()).kill()

    def lose_the_upstream(self):
        self.home.dns.silent = True
        time.sleep(FAULT_SECONDS)
        self.home.dns.silent = False

    def fill_the_disk(self):
        with suppress(OSError):
            (self.disk / "filler").write_bytes(bytes(DISK_MEGABYTES * 2**20))
        time.sleep(FAULT_SECONDS)
        (self.disk / "filler").unlink()

    def move_the_clock(self):
        for offset in CLOCK_OFFSETS:
            self.clock.with_name("next").write_text(offset)
            self.clock.with_name("next").replace(self.clock)
            time.sleep(1.1)

    def damage_the_log(self):
        for name in ("activity.db", "activity.db-wal"):
            with suppress(FileNotFoundError), (self.box.state / name).open("r+b") as file:
                file.write(b"damage" * 10_000)

    def kill_the_services(self):
        start = time.monotonic()
        self.box.stop(kill=True)
        self.box.start()
        self.recoveries.append(time.monotonic() - start)
        self.apply_the_firewall()

    def apply_the_firewall(self, check=True):
        with self._applying:  # systemd runs one at a time.
            self.home.apply(check)
