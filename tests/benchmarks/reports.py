"""What reports add to the bytes written and to a request's cost, and how their pages grow."""

import asyncio
import time
from functools import partial

from hearthgate.store.activity.writer import ActivityKind
from tests.benchmarks.lab import medians, milliseconds
from tests.support.admin import Visitor, set_password
from tests.support.reports import LISTED, RELAYED, add_days, bytes_in_an_hour, household_at

HOURS = {
    "browsing in every second": {"every": 1, "is_browsing": True},
    "browsing in one second of ten": {"every": 10, "is_browsing": True},
    "video, with requests every 30 s": {"every": 30, "is_browsing": True},
    "idle, with a request every 30 s": {"every": 30, "is_browsing": False},
}
ROUNDS = 200


def run(lab):
    for name, hour in HOURS.items():
        ours, without = (
            asyncio.run(bytes_in_an_hour(lab.new_folder(), **hour, with_reports=flag))
            for flag in (True, False)
        )
        lab.figure(
            f"MB that totals add to an hour, {name}, beside the log's", (ours - without) / 1e6, without / 1e6
        )
    asyncio.run(requests(lab))
    pages(lab)


async def requests(lab):
    with household_at(lab.new_folder(), "2026-03-10T17:00Z") as home:
        device = home.devices[0]
        hosts = {f"www.site{number}.test": 1 for number in range(20)}

        def microseconds(work):
            start = time.thread_time()
            for _ in range(ROUNDS):
                work()
            return 1e6 * (time.thread_time() - start) / ROUNDS

        for name, work in {
            "a second's 20 allowed hosts": partial(
                home.tally.add_batch, {(device.id, ActivityKind.REQUEST, RELAYED, None): hosts}
            ),
            "a second's 20 refused hosts": partial(
                home.tally.add_batch, {(device.id, ActivityKind.LOOKUP, LISTED, None): hosts}
            ),
            "a refused page": partial(home.tally.add_refused_page, device, "www.site.test", LISTED),
        }.items():
            lab.figure(f"CPU µs to tally {name}", medians(partial(microseconds, work))[0])


def pages(lab):
    def times(days, sites):
        box = lab.hearthgate()
        for command in (
            "profile add Sam",
            "device set 10.0.0.1 --profile Sam",
            "setting set retention-days 365",
        ):
            box.change(*command.split())
        add_days(box.state, "Sam", days, sites)
        set_password(box)
        parent = Visitor(box).sign_in()
        token = {"Authorization": f"Bearer {box.run('token', 'create', 'bench').strip()}"}

        def get(path, headers=None):
            assert parent.get(path, headers).status == 200

        return {
            "the week's page": milliseconds(partial(get, "/profiles/1/report")),
            "the API's week": milliseconds(partial(get, "/api/profiles/Sam/report", token)),
            "`report`'s work": milliseconds(partial(box.run, "report", "Sam")),
        }

    small, large = times(36, 10), times(360, 100)
    for name, taken in large.items():
        lab.figure(f"Ms, {name} with 360 days of 100 sites, beside a tenth of each", taken, small[name])
