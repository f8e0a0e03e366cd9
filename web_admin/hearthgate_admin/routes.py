"""How a view is declared, what it is given, and what it may return."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from aiohttp import web
from multidict import MultiMapping
from yarl import URL

from hearthgate.ca import CertificateAuthority
from hearthgate.errors import UserError
from hearthgate.operations.outcomes import Outcome
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Device, Profile
from hearthgate.policy.schedule import MAX_DURATION_SECONDS
from hearthgate.store.database import Database, state_dir_of
from hearthgate.store.household.profiles import find_profile
from hearthgate.store.household.snapshot import load_policy
from hearthgate_admin.throttle import Throttle

# Ids and other numbers are kept this short so that they fit in SQLite's integers.
MAX_DIGITS = 15


class Access(Enum):
    """Who may call a route. All but `PUBLIC` need HTTPS, unless the caller is on loopback."""

    PARENT = auto()
    """A parent who has signed in. A POST must also carry the session's CSRF token."""
    TOKEN = auto()
    """A program with a bearer token. The body of its POST is JSON."""
    CLAIMANT = auto()
    """Someone who has given a new box's set-up code. A POST must also carry the CSRF token."""
    SIGN_IN = auto()
    """Anyone, but only over a connection that is fit for a password."""
    PUBLIC = auto()
    """Anyone on the home network."""


class Page(NamedTuple):
    """A template and its values.

    Every template is also given `url`. One for a signed-in parent is given `policy`, `csrf` and `outcome`.
    """

    template: str
    values: Mapping[str, Any] = {}


class Redirect(NamedTuple):
    """The result of a form that was accepted."""

    message: str | Outcome = ""
    """What is now true. The next page shows it once."""
    go_to: str | None = None
    """The path of the next page. None means the page that the form was on."""
    session: str | None = None
    """A new session's token, or an empty string to sign out. None leaves the session alone."""
    browser: str | None = None
    """A token by which this browser is to be known again, even after its session has ended."""


class Download(NamedTuple):
    """A file for the browser to save. It is sent piece by piece, so it need not fit in memory."""

    name: str
    content_type: str
    pieces: Iterator[bytes]


class Deferred(NamedTuple):
    """Work that waits on something slow. It runs on the event loop, so that other views carry on meanwhile.

    It must not use the context's database, which belongs to the views' thread.
    """

    work: Callable[[], Awaitable[Redirect | web.Response]]


Result = Page | Redirect | Download | Deferred | web.Response


@dataclass
class RequestContext:
    """All that a view is given. The methods that read a field raise `UserError` if it is not valid."""

    db: Database
    ca: CertificateAuthority
    throttle: Throttle
    url: URL
    secure_url: URL
    """The root of this site over HTTPS."""
    caller: str
    device: Device | None
    """The caller's device. A new one is None, except that a `PUBLIC` route has it recorded."""
    headers: Mapping[str, str]
    path: Mapping[str, str]
    """The variable parts of the route's path, such as `id`."""
    fields: MultiMapping[Any]
    """The query of a GET, or the form or JSON object of a POST."""
    session: str = field(repr=False, default="")
    browser: str = field(repr=False, default="")

    @cached_property
    def policy(self) -> Policy:
        """The settings as they were at first use. Changes that the view makes after that are not in it."""
        return load_policy(self.db)

    @property
    def state_dir(self) -> Path:
        return state_dir_of(self.db)

    def text(self, name: str) -> str:
        """Return a field, or an empty string if it is absent. JSON's `true` and `5` come back as text."""
        value = self.fields.get(name, "")
        return value if isinstance(value, str) else json.dumps(value, default=repr)

    def number(self, name: str) -> int | None:
        """Return a field as a whole number, or None if it is empty or absent."""
        text = self.text(name)
        if not text:
            return None
        if not text.isdecimal() or len(text) > MAX_DIGITS:
            raise UserError(f"{name} must be a whole number.")
        return int(text)

    def seconds_in(self, name: str) -> int:
        """Return a field of minutes in seconds, or 0 if it is empty or absent."""
        seconds = 60 * (self.number(name) or 0)
        if seconds > MAX_DURATION_SECONDS:
            raise UserError(f"{name} must be at most {MAX_DURATION_SECONDS // 60}.")
        return seconds

    def one_of(self, name: str, *allowed: str) -> str:
        if self.text(name) not in allowed:
            raise UserError(f"{name} must be one of: {', '.join(filter(None, allowed))}.")
        return self.text(name)

    def device_in_path(self) -> Device:
        """Return the device whose id is in the path, or answer 404."""
        if device := self.policy.devices.get(int(self.path["id"])):
            return device
        raise web.HTTPNotFound(reason="That device has been forgotten, or merged with another")

    def profile_in_path(self) -> Profile:
        """Return the profile whose id is in the path, or answer 404."""
        return self._profile(int(self.path["id"]))

    def profile_named_in_path(self) -> Profile:
        """Return the profile whose name is in the path, or answer 404."""
        try:
            return self._profile(find_profile(self.db, self.path["profile"]))
        except UserError:
            raise web.HTTPNotFound(reason="There is no such person") from None

    def profile_name(self) -> str:
        """Return whom a form is for, or nothing for everyone. A `person` is an id, to outlast a rename."""
        profile_id = self.number("person")
        return self._profile(profile_id).name if profile_id else self.text("profile")

    def _profile(self, profile_id: int) -> Profile:
        if profile := self.policy.profiles.get(profile_id):
            return profile
        raise web.HTTPNotFound(reason="That person has been removed")


View = Callable[[RequestContext], Result]


class Route(NamedTuple):
    """A view, with the requests that it answers and who may send them."""

    method: str
    path: str
    view: View
    access: Access
    max_upload: int
    """The size in bytes of the largest file that its form may carry."""


ROUTES: list[Route] = []
"""Every route. `get` and `post` add to this as the views are imported."""


def _declare(method: str, path: str, access: Access, max_upload: int = 0) -> Callable[[View], View]:
    pattern = path.replace("{id}", rf"{{id:\d{{1,{MAX_DIGITS}}}}}")

    def add(view: View) -> View:
        ROUTES.append(Route(method, pattern, view, access, max_upload))
        return view

    return add


def get(path: str, access: Access = Access.PARENT) -> Callable[[View], View]:
    """Declare a view that changes nothing. In the path, `{id}` matches a whole number."""
    return _declare("GET", path, access)


def post(path: str, access: Access = Access.PARENT, max_upload: int = 0) -> Callable[[View], View]:
    """Declare a view that makes a change. In the path, `{id}` matches a whole number."""
    return _declare("POST", path, access, max_upload)
