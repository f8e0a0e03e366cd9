"""Every page, form, API call and command, for a usual household and for one of ten times the size.

`households.USUAL` has the sizes. A route or a command that the tour lacks stops the benchmark.
"""

import json
import re
import resource
import shutil
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from statistics import median
from urllib.parse import parse_qsl

import click
from aiohttp import web

import hearthgate_admin.views  # noqa: F401 (importing the views declares their routes)
from hearthgate.cli import main
from hearthgate.updates.layout import Layout
from hearthgate.updates.status import Flag
from hearthgate_admin.routes import ROUTES
from tests.benchmarks.admin_tour import LEFT_OUT, finish_tour_of_site, tour_commands, tour_site
from tests.benchmarks.households import CHILDS_ADDRESS, Household
from tests.support.admin import PASSWORD, Visitor, set_password, words_of
from tests.support.box import HEARTHGATE, Box
from tests.support.client import Client
from tests.support.destinations import mail_server, web_hook
from tests.support.pictures import CARD, fresh

ROUNDS = 3
SLOWEST_SHOWN = 3
HIDDEN_PICTURES = 20
# These hash a password, or work through a whole file or the whole log. They are ranked apart.
LONG_JOBS = (
    *("POST /login", "POST /settings/password", "POST /settings/tokens", "POST /settings/backup"),
    *("POST /settings/restore", "POST /settings/clear-history", "POST /import", "POST /import/confirm"),
    *("POST /coral/upload", "doctor", "backup", "restore", "password reset", "import", "upkeep"),
    *("clear-history", "model add-compiled", "notify add", "notify test"),
)


class Timings:
    """The CPU milliseconds of each use, by its kind, and the routes and commands that were used."""

    def __init__(self):
        self.by_kind = defaultdict(dict)
        self.used = set()

    def add(self, kind, entry, use, milliseconds):
        self.used.add(entry)
        times = self.by_kind["long job" if entry in LONG_JOBS else kind]
        times[use] = max(milliseconds, times.get(use, 0))


class Site(Visitor):
    """Times the admin site's process, which includes the TLS handshake and its own reload of the policy."""

    def __init__(self, box, timings):
        super().__init__(box)
        self.state, self.address, self._timings = box.state, CHILDS_ADDRESS, timings
        self._token = {"Authorization": f"Bearer {box.run('token', 'create', 'bench').strip()}"}

    def read(self, path):
        kind = "API read" if path.startswith(("/api/", "/metrics")) else "page"
        request = partial(self._timed, partial(self.get, path, self._token))
        reply, first = request()
        self._note("first read since a start", "GET", path, reply, first)
        self._note(kind, "GET", path, reply, median(request()[1] for _ in range(ROUNDS)))
        return reply

    def send(self, path, query=""):
        """Send a form as its page does, and again if it asks a question."""
        fields = dict(parse_qsl(query))
        reply, taken = self._timed(partial(self.post, path, fields | {"ask": "yes"}))
        if reply.status == 409:
            reply, again = self._timed(partial(self.post, path, fields))
            taken = max(taken, again)
        self._note("form", "POST", path, reply, taken)
        return reply

    def upload(self, path, name, content, query=""):
        part = '--edge\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n'.format
        fields = "".join(
            f"{part(key, '')}{value}\r\n" for key, value in [*parse_qsl(query), ("csrf", self.csrf)]
        )
        body = (fields + part(name, '; filename="file"')).encode() + content + b"\r\n--edge--\r\n"
        headers = {"Content-Type": "multipart/form-data; boundary=edge"}
        self._note("form", "POST", path, *self._timed(partial(self.request, "POST", path, body, headers)))

    def call(self, path, values=None):
        request = partial(self.request, "POST", path, json.dumps(values or {}), self._token)
        self._note("API write", "POST", path, *self._timed(request))

    def sign_in(self):
        self.send("/login", f"password={PASSWORD}")
        return super().sign_in()

    def take_up_update(self):
        """Do as root does with a flag, short of fetching anything."""
        (self.state / Flag.CHECK).unlink()

    def _timed(self, request):
        clock = (~self.box.process.pid << 3) | 2
        before = time.clock_gettime(clock)
        reply = request()
        return reply, 1000 * (time.clock_gettime(clock) - before)

    def _note(self, kind, method, path, reply, milliseconds):
        is_turned_away = reply.headers.get("Location") == "/login" and path not in (
            "/logout",
            "/settings/restore",
        )
        assert reply.status < 400 and not is_turned_away, (path, reply.status, words_of(reply.text))
        patterns = (
            (route, web.DynamicResource(route.path).get_info()["pattern"])
            for route in ROUTES
            if route.method == method
        )
        route = next(route for route, pattern in patterns if pattern.fullmatch(path.partition("?")[0]))
        self._timings.add(kind, f"{method} {route.path}", f"{method} {_without_ids(path)}", milliseconds)


class Terminal:
    """Times each command once, in a process of its own, with its start."""

    def __init__(self, state, timings):
        self.state, self._timings = state, timings

    def run(self, kind, line, values):
        command = [HEARTHGATE, "--state-dir", self.state, *(word.format(**values) for word in line.split())]
        before = _children_seconds()
        # In a session of its own, a command has no terminal, and reads a password from standard input.
        options = {"input": f"{PASSWORD}\n" * 2, "start_new_session": line == "password reset"}
        result = subprocess.run(command, capture_output=True, text=True, **options)
        taken = 1000 * (_children_seconds() - before)
        # These two answer with their exit status.
        assert result.returncode == 0 or line in ("doctor", "update is-night"), (line, result.stderr)
        entry = next((name for name in commands() if f"{line} ".startswith(f"{name} ")), line)
        self._timings.add(kind, entry, entry if "{" in line else line, taken)


def _without_ids(path):
    """Return a name for a use that is the same at both sizes."""
    return re.sub(r"(?<=/review/)\w+(?=\.jpg)|(?<=/broken/)\d+|\d+(?=/admit)", "ID", path)


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def commands(group=main, prefix=""):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name


def installed_state(root):
    """Return the state folder of what passes for an installed box, so that it offers updates."""
    layout = Layout(root)
    for folder in (layout.state, layout.versions / "0.1.0-bench", layout.repository.parent):
        folder.mkdir(parents=True)
    layout.link.symlink_to(layout.versions / "0.1.0-bench")
    layout.repository.write_text("https://git.test/hearthgate.git")
    return layout.state


def tour(lab, household, state):
    timings = Timings()
    with ExitStack() as stack:
        hook, mailbox = stack.enter_context(web_hook()), stack.enter_context(mail_server())
        options = ("--only", "dns", "--only", "proxy", "--workers", 1, "--upstream-ca", lab.root)
        filters = stack.enter_context(Box(state, *options))
        client = Client(filters)
        client.address = "127.9.0.2"
        filters.change("device", "set", client.address, "--profile", "Person2")
        for _ in range(HIDDEN_PICTURES * household.size["people"] // 5):
            client.get(lab.publish(fresh(CARD), ".png"))
        set_password(filters)
        with Box(state, "--only", "admin") as box:
            tour_site(Site(box, timings).sign_in(), household, hook, mailbox)
        # The commands end by clearing the history, so the site is given a copy to clear.
        copy = shutil.copytree(state, lab.new_folder() / "state", ignore=shutil.ignore_patterns("*.sock"))
        tour_commands(Terminal(state, timings), household, hook)
    with Box(copy, "--only", "admin") as box:
        box.run("token", "revoke", "bench")
        finish_tour_of_site(Site(box, timings).sign_in())
    return timings


def run(lab):
    everything = {*(f"{route.method} {route.path}" for route in ROUTES), *commands()}
    left_out = tuple(start for starts in LEFT_OUT.values() for start in starts)
    taken = []
    for household in (Household(1), Household(10)):
        state = installed_state(lab.new_folder())
        household.fill(state)
        taken.append(timings := tour(lab, household, state))
        missing = sorted(entry for entry in everything - timings.used if not entry.startswith(left_out))
        assert not missing, f"Add these to admin_tour.py: {missing}"
    usual, large = taken
    lab.figure("Routes and commands timed, beside all", len(everything & usual.used), len(everything))
    for kind, times in usual.by_kind.items():
        larger = large.by_kind[kind]
        medians = (median(each.values()) for each in (larger, times))
        lab.figure(f"CPU ms, median {kind} at ten times the size, beside the usual", *medians)
        slowest = [sorted(each, key=each.get, reverse=True)[:SLOWEST_SHOWN] for each in (larger, times)]
        for use in dict.fromkeys(slowest[0] + slowest[1]):
            lab.figure(f"The same, `{use}`", larger[use], times[use])
