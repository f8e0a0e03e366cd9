"""A made-up household of the usual size, or some times that in every dimension.

Person1 and device1 are a child and that child's first device, and have the id 1. Every fifth person is an
adult. Names are drawn at random from a fixed seed.
"""

import random
import time
from contextlib import closing
from datetime import time as clock
from string import ascii_lowercase

from hearthgate.policy.catalogue import SERVICES
from hearthgate.policy.interception_failures import InterceptionFailure
from hearthgate.policy.network import NetworkState, parse_network
from hearthgate.policy.rules import Rule, RuleKind
from hearthgate.policy.schedule import Period, Window
from hearthgate.policy.screen_time import ONLINE, Subject, SubjectKind
from hearthgate.policy.site_scores import Evidence, Observation, SiteVerdict
from hearthgate.policy.written_rules import read_written
from hearthgate.store.activity.site_evidence import save_evidence
from hearthgate.store.database import open_activity, open_settings, settings_change
from hearthgate.store.household import away, devices, dhcp, local_names, profiles
from hearthgate.store.household.credentials import create_token
from hearthgate.store.household.network import save_network
from hearthgate.store.household.passed_documents import add_passed_document
from hearthgate.store.household.passed_videos import add_passed_video
from hearthgate.store.household.rules import RuleBatch
from hearthgate.store.household.settings import change_settings
from hearthgate.store.household.site_verdicts import save_verdict
from hearthgate.store.household.time_budgets import set_budget
from hearthgate.store.lookup_totals import add_device_counts, add_name_counts, first_hour
from hearthgate.system.wireguard import new_private_key
from tests.support.box import invoke
from tests.support.reports import add_days

USUAL = {
    "people": 5,
    "devices": 30,
    "new devices": 2,
    "rules": 200,
    "patterns": 100,
    "sites that stay open": 5,
    "lists": 3,
    "records": 50,
    "forwards": 3,
    "fixed addresses": 10,
    "keys": 4,
    "tokens": 2,
    "requests": 24,
    "passes": 20,
    "scored sites": 500,
    "days of reports": 36,
    "sites a day": 10,
    "lines of activity": 100_000,
}
CHILDS_ADDRESS = "127.9.0.1"
"""That of device1, from which a benchmark can call."""
DOCUMENT_ID = f"document-{'0' * 32}"
"""Device1 has asked for this one."""
_PRESETS = ("child", "teen", "young-child", "child", "adult")
_RULE_KINDS = (RuleKind.BLOCK,) * 6 + (RuleKind.ALLOW,) * 3 + (RuleKind.NEVER_INTERCEPT,)
_PATTERNS = ("|{}.com^", "||{}.net^$dnstype=AAAA", "||ads*.{}.org^", "/^{}[0-9]+\\./", "@@|{}.io^")
_WEEK = range(7)


class Household:
    def __init__(self, times):
        self.size = {name: times * count for name, count in USUAL.items()}
        self._chance = random.Random(times)
        self._people = [f"Person{number}" for number in self._numbers("people")]
        self._children = [name for number, name in enumerate(self._people, 1) if number % len(_PRESETS)]

    def fill(self, state):
        sites = {self._site(): self._evidence() for _ in self._numbers("scored sites")}
        with closing(open_settings(state)) as db, settings_change(db):
            change_settings(db, {"retention-days": "365", "set-up-finished": "yes"})
            self._add_people(db)
            self._add_devices(db)
            self._add_rules(db)
            self._add_network(db)
            self._add_requests_and_passes(db)
            for site in list(sites)[::25]:
                save_verdict(db, site, SiteVerdict(time.time() + 86400))
            for number in self._numbers("tokens"):
                create_token(db, f"token{number}")
        for number in self._numbers("lists"):
            path = state / f"list{number}.txt"
            path.write_text(self.list_text())
            assert invoke(state, "list", "add", path, "--title", f"list{number}").exit_code == 0
        save_evidence(state, sites, kept_seconds=86400)
        add_activity(state, self.size["devices"], self.size["lines of activity"])
        # A report reads one person's days, so the others need only a week.
        for name in self._children:
            days = self.size["days of reports"] if name == "Person1" else len(_WEEK)
            add_days(state, name, days, self.size["sites a day"])

    def list_text(self):
        names = (f"||{self._site()}^" for _ in range(1000))
        patterns = (f"||ads*.{self._site()}^" for _ in range(10))
        return "\n".join([*names, *patterns, "example.com##.banner"])

    def written_rules(self):
        """Return as many new rules as the household has, in AdGuard's syntax."""
        return [*(f"||{self._site()}^" for _ in self._numbers("rules")), *self._patterns()]

    def _numbers(self, dimension):
        return range(1, self.size[dimension] + 1)

    def _word(self):
        return "".join(self._chance.choices(ascii_lowercase, k=self._chance.randint(5, 12)))

    def _site(self):
        return f"{self._word()}.{self._chance.choice(('com', 'net', 'org', 'co.uk'))}"

    def _patterns(self):
        return [self._chance.choice(_PATTERNS).format(self._word()) for _ in self._numbers("patterns")]

    def _evidence(self):
        def observations(count):
            return {
                self._word(): Observation(self._chance.random() / 4, 1, time.time()) for _ in range(count)
            }

        return Evidence(observations(4), observations(10))

    def _add_people(self, db):
        for number, name in enumerate(self._people):
            profiles.add_profile(db, name, _PRESETS[number % len(_PRESETS)])
        for number, name in enumerate(self._children):
            # Every other child is at bedtime, whenever this runs.
            start = time.localtime().tm_hour + (3 if number % 2 else -2)
            hours = [clock((start + later) % 24) for later in (0, 10, 18, 19)]
            bedtime = (Window(Period.BEDTIME, day, *hours[:2]) for day in _WEEK)
            homework = (Window(Period.HOMEWORK, day, *hours[2:]) for day in range(5))
            profiles.set_windows(db, name, {*bedtime, *homework})
            profiles.treat_services(
                db, name, self._chance.sample(list(SERVICES), 4), profiles.Treatment.BLOCK
            )
            set_budget(db, name, ONLINE, _WEEK, 7200)
            set_budget(db, name, Subject(SubjectKind.SERVICE, "youtube"), _WEEK, 1800)

    def _add_devices(self, db):
        for number in self._numbers("devices"):
            address = CHILDS_ADDRESS if number == 1 else f"10.0.{number // 250}.{number % 250 + 2}"
            owner = self._people[(number - 1) % len(self._people)]
            devices.update_device(db, address, {"name": f"device{number}", "profile": owner})
            if number > 1:
                devices.observe_device(db, address, _mac(number))
        for number in self._numbers("new devices"):
            devices.observe_device(db, f"10.0.9.{number}", _mac(9000 + number))

    def _add_rules(self, db):
        def scope():
            return self._chance.choice((None, self._chance.choice(self._numbers("people"))))

        rules = RuleBatch(db)
        for _ in self._numbers("rules"):
            rules.store(Rule(0, self._chance.choice(_RULE_KINDS), self._site(), scope()))
        for line in self._patterns():
            rules.store(Rule(0, *read_written(line, None, is_regex=False), scope()))
        for _ in self._numbers("sites that stay open"):
            rules.store(Rule(0, RuleKind.STAY_OPEN, self._site(), scope()))

    def _add_network(self, db):
        network = parse_network({"way": "inline", "address": "10.0.0.1/20"})
        save_network(db, NetworkState(fields=network.as_fields()))
        away.change_away(db, "203.0.113.7")
        for number in self._numbers("keys"):
            away.add_peer(db, number, new_private_key())
        for number in self._numbers("records"):
            local_names.add_record(db, f"{self._word()}.lan", f"10.0.8.{number % 250 + 1}")
        for _ in self._numbers("forwards"):
            local_names.add_forward(db, f"{self._word()}.lan", "127.0.0.1:1")
        for number in self._numbers("fixed addresses"):
            dhcp.add_fixed_address(db, _mac(number + 1), f"10.0.7.{number}")

    def _add_requests_and_passes(self, db):
        """One request in three is waiting, and those come first."""
        for number in self._numbers("requests"):
            is_waiting = number <= self.size["requests"] // 3
            request = {
                "device_id": number,
                "host": self._site(),
                "note": "Please",
                "time": time.time() - 7200,
            }
            request |= {"answered": not is_waiting, "answer": None if is_waiting else "no"}
            if number == 1:
                request |= {"wanted": "document", "document_id": DOCUMENT_ID, "document_name": "Atlas.pdf"}
            db.table("wishes").insert(request)
        for number in self._numbers("passes"):
            add_passed_video(db, f"video-{number:032x}", self._site())
            add_passed_document(db, f"document-{number:032x}", self._site(), "Person1", "Book.pdf")


def _mac(number):
    return f"02:00:00:00:{number // 256:02x}:{number % 256:02x}"


def add_activity(state, devices, lines):
    """Log six days that end now. One line in 499 is an app that broke, and each of those is at a new host."""
    now = time.time()
    with closing(open_activity(state)) as db, db.atomic():
        db.execute(
            """WITH RECURSIVE line(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM line WHERE n < :lines)
            INSERT INTO activity SELECT NULL, :now - 500000.0 * (:lines - n) / :lines, 1 + n % :devices,
                iif(n % 499, 'name', 'breakage'), 'www.site' || (n * 7919 % 20011) || '.test',
                iif(n % 23, 'pass', 'refuse'), iif(n % 499, 'pictures are filtered', :failure), '', NULL, 1,
                'A', '192.0.2.7', 'cache', 0
            FROM line""",
            {"lines": lines, "devices": devices, "now": now, "failure": InterceptionFailure.REJECTED},
        )
        for device_id in range(1, devices + 1):
            db.execute("INSERT INTO seen VALUES (?1, ?2, ?2)", [device_id, now])
        for hour in range(first_hour(now), int(now), 3600):
            add_device_counts(db, [(hour, 1 + number, 400, 20) for number in range(devices)])
            for blocked in (False, True):
                add_name_counts(db, hour, blocked, [(f"{hour % 7}.site{n}.test", n) for n in range(200)])
