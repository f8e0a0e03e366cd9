"""What alerts cost: an idle box with a destination beside one without, one message, and a busy household."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import psutil

from hearthgate.alerts.runs import MAX_SIGNS_OF_A_KIND, RunFinder
from hearthgate.policy.signs import Sign, SignKind
from tests.benchmarks.lab import cpu_seconds, medians, megabytes
from tests.support.box import Box, invoke
from tests.support.destinations import web_hook

IDLE_SECONDS = 60
SETTLE_SECONDS = 10


def milliseconds(work):
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def peak_megabytes_of_subprocess(work):
    """It is sampled, since the kernel's own peak for a child starts at its parent's size."""
    parent, peak = psutil.Process(), 0
    with ThreadPoolExecutor() as pool:
        job = pool.submit(work)
        while not job.done():
            for child in parent.children():
                with suppress(psutil.NoSuchProcess):
                    if child.cmdline() != parent.cmdline():
                        peak = max(peak, child.memory_info().rss)
            time.sleep(0.005)
    return peak / 1e6


def written(box):
    return psutil.Process(box.process.pid).io_counters().write_bytes


def finder_with(devices):
    finder = RunFinder()
    kinds = (SignKind.SHOWN, SignKind.HIDDEN)
    seconds = range(MAX_SIGNS_OF_A_KIND)
    finder.find((Sign(at, each, kind) for each in range(devices) for kind in kinds for at in seconds), 0)
    return finder


def run(lab):
    hook = lab.enter_context(web_hook())
    state = lab.new_folder() / "state"
    invoke(state, "notify", "add", hook.url)
    send = partial(invoke, state, "notify", "test")
    lab.figure("One message to loopback, ms", *medians(partial(milliseconds, send)))
    lab.figure("Its subprocess at its peak, MB", peak_megabytes_of_subprocess(send))

    parts = ("--only", "admin", "--only", "dns")
    boxes = [lab.enter_context(Box(folder, *parts)) for folder in (state, lab.new_folder() / "state")]
    time.sleep(SETTLE_SECONDS)
    before = [(cpu_seconds(box.process), written(box)) for box in boxes]
    time.sleep(IDLE_SECONDS)
    cpu = [cpu_seconds(box.process) - start for box, (start, _) in zip(boxes, before, strict=True)]
    writes = [written(box) - start for box, (_, start) in zip(boxes, before, strict=True)]
    lab.figure("Idle CPU, ms a second, beside alerts off", *(1000 * each / IDLE_SECONDS for each in cpu))
    lab.figure("Idle memory, MB, beside alerts off", *(megabytes(box.process) for box in boxes))
    print(
        f"| Bytes written in {IDLE_SECONDS} idle seconds, beside alerts off | {writes[0]} | {writes[1]} | |"
    )

    finds = [partial(milliseconds, partial(finder_with(count).find, [], 0)) for count in (50, 5)]
    lab.figure("Looking for runs among 50 busy devices, ms, beside 5", *medians(*finds))
