"""Times every page, form and API call. `admin_tour` has the requests."""

import json
import re
import time
from functools import partial
from statistics import median
from urllib.parse import parse_qsl

from aiohttp import web

import hearthgate_admin.views  # noqa: F401 (importing the views declares their routes)
from hearthgate.updates.status import Flag
from hearthgate_admin.routes import ROUTES
from tests.benchmarks.admin_tour import LEFT_OUT, tour_site
from tests.benchmarks.households import CHILDS_ADDRESS
from tests.benchmarks.tours import run_tour
from tests.support.admin import PASSWORD, Visitor, words_of
from tests.support.box import Box
from tests.support.destinations import mail_server

ROUNDS = 3
# These hash a password, or work through a whole file or the whole log. They are ranked apart.
LONG_JOBS = (
    "/login",
    "/settings/password",
    "/settings/tokens",
    "/settings/backup",
    "/settings/restore",
    "/settings/clear-history",
    "/import",
    "/import/confirm",
    "/coral/upload",
)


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
        if method == "POST" and path in LONG_JOBS:
            kind = "long job"
        self._timings.add(kind, f"{method} {route.path}", f"{method} {_without_ids(path)}", milliseconds)


def _without_ids(path):
    """Return a name for a use that is the same at both sizes."""
    return re.sub(r"(?<=/review/)\w+(?=\.jpg)|(?<=/broken/)\d+|\d+(?=/admit)", "ID", path)


def tour(state, household, hook, timings):
    with Box(state, "--only", "admin") as box, mail_server() as mailbox:
        tour_site(Site(box, timings).sign_in(), household, hook, mailbox)


def run(lab):
    run_tour(lab, tour, {f"{route.method} {route.path}" for route in ROUTES}, LEFT_OUT)
