"""The whole box, with everything in use, while everything goes wrong. `make soak` runs it for 20 minutes."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from hearthgate.scan.scanner import CACHED_SCANS
from tests.e2e.soak.faults import DISK_MEGABYTES, Faults
from tests.e2e.soak.gauge import ROLES, Gauge
from tests.e2e.soak.report import print_report
from tests.e2e.soak.services import PARTS, WORKERS, Services
from tests.e2e.soak.traffic import CARD_HOST, ORDINARY_HOST, Browser, Outcome, RoutedBrowser, Traffic
from tests.gateway.away_home import AwayHome
from tests.gateway.home import SITE, needs_home
from tests.support.admin import set_password
from tests.support.box import eventually
from tests.support.clock import clock_set_by, needs_faketime
from tests.support.destinations import web_hook
from tests.support.origin import Origin
from tests.support.pictures import between
from tests.support.system import small_disk
from tests.support.wireguard import needs_wireguard

SECONDS = int(os.environ.get("SOAK_SECONDS", "50"))
# A shorter run ends before the caches are full and every worker has met every format.
IS_LONG = SECONDS >= 600
DEVICES, THREADS, LISTED_NAMES = 50, 6, 10**6
FIREWALL_SECONDS = 60
MAX_MEGABYTES = 600
MAX_GROWTH_MEGABYTES = 20 if IS_LONG else 60
# Requests come and go, and each device keeps a few idle connections.
MAX_MORE_DESCRIPTORS = 30 if IS_LONG else 2 * DEVICES
# On a busy machine, what has not happened in its phase is waited for this long.
PATIENCE_SECONDS = 120

pytestmark = [pytest.mark.slow, *needs_home, needs_wireguard, needs_faketime]


class Soak(ExitStack):
    """A home in namespaces, whose box keeps its state on a small disk and reads a clock that can be set."""

    def build(self, folder, internet_ca, internet_root, doubtful_picture):
        (disk := folder / "disk").mkdir()
        self.enter_context(small_disk(disk, DISK_MEGABYTES))
        env = clock_set_by(folder / "clock")
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed box has its bytecode.

        def new_box(*options, prefix):
            return Services(disk / "state", "--upstream-ca", internet_root, *options, prefix=prefix, env=env)

        self.home = home = self.enter_context(AwayHome("inline", new_box, internet_ca, folder)).build()
        self.box = home.box
        self.hook = home.gateway.call(self.enter_context, web_hook())
        hosts = (ORDINARY_HOST, CARD_HOST)
        origin = home.router.call(Origin, internet_ca.issue_cert(*hosts), ORDINARY_HOST, SITE, 4443)
        for host in (*hosts, "listed.test"):
            home.dns.add(host, "A", SITE)
        self.traffic = Traffic(self.box, self.enter_context(origin), folder, doubtful_picture)
        self.faults = Faults(home, disk, folder / "clock")
        self.gauge = Gauge(self.box.state)
        self._set_up_the_box(folder)
        self._add_devices(internet_root)
        home.apply()
        return self

    def _set_up_the_box(self, folder):
        set_password(self.box)
        # It is noon there. The signs of these zones' names are reversed.
        self.box.run("setting", "set", "time-zone", f"Etc/GMT{datetime.now(UTC).hour - 12:+}")
        names = ["listed.test", *(f"name{number}.example" for number in range(LISTED_NAMES))]
        (folder / "list").write_text("\n".join(names))
        self.box.run("list", "add", folder / "list")
        self.box.run("notify", "add", self.hook.url)

    def _add_devices(self, internet_root):
        box, handshakes = self.box, self.traffic.handshakes
        for name in ("Kim", "Jo"):
            box.run("profile", "add", name, "--preset", "teen")
        box.run("profile", "budget", "Jo", f"{max(10, SECONDS // 20)}s")
        self.browsers = [Browser(box, handshakes) for _ in range(DEVICES)]
        for browser in self.browsers:
            box.run("device", "set", browser.address, "--profile", "Kim")
        self.in_neutral, self.on_a_budget = Browser(box, handshakes), Browser(box, handshakes)
        box.run("device", "set", self.in_neutral.address, "--profile", "Kim", "--zone", "neutral")
        box.run("device", "set", self.on_a_budget.address, "--profile", "Jo")
        self.living_room = self.home.at_home(12, "television", "Kim")
        box.change("device", "set", "television", "--mode", "names-only")
        self.television = RoutedBrowser(box, Counter(), internet_root)
        self.phone = RoutedBrowser(box, handshakes, box.ca_file)

    def loads(self):
        """Return, for each thread, the host that it runs on and the requests that it chooses from."""
        traffic, home = self.traffic, self.home
        ordinary = (traffic.page, traffic.download, traffic.video, traffic.document, traffic.lookup)
        cards = (traffic.card, traffic.card_in_a_page, traffic.card_in_a_video, traffic.card_in_a_document)
        kinds = (*[traffic.photo] * 4, *ordinary, *ordinary, *cards)
        kinds += (traffic.card_that_stalls, traffic.card_on_a_socket)
        at_home = [(kind, browser) for kind in kinds for browser in self.browsers]
        at_home += [(traffic.second_opinion, self.in_neutral)] * DEVICES
        away = (traffic.photo_from_away, traffic.card_from_away, traffic.lookup_from_away)
        return [
            *[(home.gateway, at_home)] * THREADS,
            (home.gateway, [(traffic.out_of_time, self.on_a_budget)]),
            (home.phone, [(kind, self.phone) for kind in away]),
            (self.living_room, [(traffic.television, self.television)]),
        ]

    def run(self):
        traffic, gateway, loads = self.traffic, self.home.gateway, self.loads()
        self.kinds = {kind.__name__ for _, choices in loads for kind, _ in choices}
        with ThreadPoolExecutor(len(loads) + 4) as pool:
            threads = [pool.submit(host.call, traffic.repeat, choices) for host, choices in loads]
            threads.append(pool.submit(gateway.call, traffic.save_settings))
            threads.append(pool.submit(self.gauge.watch, traffic.done))
            threads.append(pool.submit(self._keep_the_firewall))
            try:
                self._go_through_the_phases(pool)
            finally:
                traffic.done.set()
                for thread in threads:
                    thread.result()
                print_report(self)

    def _keep_the_firewall(self):
        """Stand in for systemd's timer."""
        while not self.traffic.done.wait(FIREWALL_SECONDS):
            self.faults.apply_the_firewall(check=False)  # The disk may be full.

    def _go_through_the_phases(self, pool):
        """A budget runs out; the services are killed; the caches fill; and then memory must stay level."""
        traffic, faults = self.traffic, self.faults
        self.steady_since = time.monotonic()
        eventually(lambda: traffic.acknowledged, PATIENCE_SECONDS)
        faults.suffer(SECONDS * 0.1)
        assert traffic.budget_spent.wait(PATIENCE_SECONDS)

        faults.suffer(SECONDS * 0.3, faults.kill_the_services, faults.kill_any_subprocess)
        faults.kill_the_services()
        right_before = traffic.counts(Outcome.RIGHT)

        thumbnails = CACHED_SCANS if IS_LONG else 5 * SECONDS
        filling = pool.submit(self.home.gateway.call, traffic.fill_the_caches, self.in_neutral, thumbnails)
        faults.suffer(SECONDS * 0.2)
        filling.result()

        self.steady_since = time.monotonic()
        faults.suffer(SECONDS * 0.4)
        assert not traffic.counts(Outcome.WRONG)
        # Every kind of request has come out right since the last restart.
        eventually(
            lambda: (traffic.counts(Outcome.RIGHT) - right_before).keys() == self.kinds, PATIENCE_SECONDS
        )
        eventually(lambda: self.hook.messages, PATIENCE_SECONDS)

    def lost_settings(self):
        return self.traffic.acknowledged - {rule["domain"] for rule in self.box.json("rule", "list")}

    def growth(self, field):
        before, after = self.gauge.trend(self.steady_since, field, ROLES if IS_LONG else PARTS)
        return after - before


@pytest.mark.timeout(SECONDS + 5 * PATIENCE_SECONDS)
def test_nothing_unsafe_passes_and_nothing_is_lost(tmp_path, first_opinion_model, internet_ca, internet_root):
    with Soak() as soak:
        soak.build(tmp_path, internet_ca, internet_root, between(first_opinion_model, "neutral", "trusted"))
        soak.run()
        assert not soak.traffic.counts(Outcome.WRONG)
        assert soak.lost_settings() == set()
        assert soak.traffic.handshakes["new"] and soak.traffic.handshakes["resumed"]
        assert soak.gauge.most_at_once("workers") >= WORKERS
        assert max(soak.gauge.peak_pss, soak.gauge.peak_alone) < MAX_MEGABYTES
        assert soak.growth("heap") <= MAX_GROWTH_MEGABYTES
        assert soak.growth("descriptors") <= MAX_MORE_DESCRIPTORS
