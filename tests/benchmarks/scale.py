"""Ten times the usual size, beside the usual size, and the whole box's memory."""

import resource
import time
from contextlib import ExitStack, closing
from functools import partial

from hearthgate.store.database import open_settings, settings_change
from hearthgate.store.household.devices import update_device
from hearthgate.store.household.profiles import add_profile
from tests.benchmarks.households import add_activity
from tests.benchmarks.lab import family, fetch_all, megabytes, milliseconds
from tests.benchmarks.names import made_up_names
from tests.support.admin import Visitor, set_password
from tests.support.carriers import data_url
from tests.support.client import Client


def seconds_to_load(lab, box, count):
    (path := lab.new_folder() / "list").write_text("\n".join(made_up_names(count)))
    start = time.thread_time()
    box.run("list", "add", path)
    return time.thread_time() - start


def seconds_for_inline_pictures(lab, box, count):
    page = "".join(f'<p>{"words " * 1500}<img src="{data_url(lab.jpeg(200, 140))}">' for _ in range(count))
    return fetch_all(box, [lab.publish(page.encode(), ".html")], connections=1)


def megabytes_for_connections(lab, url, count):
    """Each count has a new box, since a used one frees and reuses memory meanwhile."""
    box = lab.hearthgate()
    box.wait_for_second_opinion()
    before, clients = megabytes(box.process), [Client(box) for _ in range(4)]
    with ExitStack() as connections:
        for number in range(count):
            client = clients[number % 4]
            connections.callback((connection := client.connection(url)).close)
            client.get(url, connection=connection)
        return megabytes(box.process) - before


def slowest_page(lab, devices, lines):
    box = lab.hearthgate("--only", "admin")
    with closing(open_settings(box.state)) as db, settings_change(db):
        for number in range(5):
            add_profile(db, f"Person{number}", "child")
        for number in range(devices):
            update_device(db, f"10.0.{number // 250}.{number % 250}", {"profile": f"Person{number % 5}"})
    add_activity(box.state, devices, lines)
    set_password(box)
    parent = Visitor(box).sign_in()
    return max(
        milliseconds(partial(parent.get, path))
        for path in ("/", "/devices", "/broken", "/activity?q=nothing")
    )


def run(lab):
    resource.setrlimit(resource.RLIMIT_NOFILE, (2**13, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    box, small = lab.hearthgate(), lab.publish(b"small", ".html")
    for name, measure, usual, large in (
        (
            "CPU s, loading 5 million names, beside half a million",
            partial(seconds_to_load, lab, box),
            500_000,
            5_000_000,
        ),
        (
            "CPU s, a 20 MB page with 1,000 data URLs, beside a tenth",
            partial(seconds_for_inline_pictures, lab, box),
            100,
            1000,
        ),
        ("MB, 2,000 open connections, beside 200", partial(megabytes_for_connections, lab, small), 200, 2000),
    ):
        base = measure(usual)
        lab.figure(name, measure(large), base)
    pages = slowest_page(lab, 500, 10**7), slowest_page(lab, 50, 10**6)
    lab.figure("Ms, slowest page with 500 devices and 10 million lines, beside a tenth", *pages)

    parts = [lab.hearthgate("--only", part, workers=4) for part in ("dns", "proxy", "admin")]
    seconds_to_load(lab, parts[0], 10**6)
    time.sleep(1)
    fetch_all(parts[1], [lab.publish(lab.jpeg(1920, 1280)) for _ in range(60)], connections=8)
    lab.figure(
        "Resident MB, three services, four workers, a million names",
        sum(megabytes(each.process) for each in parts),
    )
    processes = [member for each in parts for member in family(each.process)]
    proportional = sum(member.memory_full_info().pss for member in processes)
    lab.figure("The same, with shared pages counted once (PSS)", proportional / 1e6)
