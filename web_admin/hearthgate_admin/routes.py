"""Declaring views, and what each is given."""

import json
from collections.abc import Callable, Iterator, Mapping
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
from hearthgate.policy.household import Device, Policy, Profile
from hearthgate.store.database import Database, state_dir_of
from hearthgate.store.household.snapshot import load_policy
from hearthgate_admin.throttle import Throttle


class Access(Enum):
    PARENT = auto()
    TOKEN = auto()
    SIGN_IN = auto()
    """Anyone, but only over a connection that is fit for a password."""
    PUBLIC = auto()


class Page(NamedTuple):
    template: str
    values: Mapping[str, Any] = {}


class Redirect(NamedTuple):
    """A change was made. The browser goes back to where it was, unless told otherwise."""

    message: str = ""
    go_to: str | None = None
    session: str | None = None
    """A new session's token, or empty to sign out."""


class Download(NamedTuple):
    name: str
    content_type: str
    pieces: Iterator[bytes]


Result = Page | Redirect | Download | web.Response


@dataclass
class RequestContext:
    db: Database
    ca: CertificateAuthority
    throttle: Throttle
    url: URL
    secure_url: URL
    """The root of this site over HTTPS."""
    caller: str
    device: Device | None
    """The caller's, on public pages."""
    headers: Mapping[str, str]
    path: Mapping[str, str]
    fields: MultiMapping[Any]
    """The form, or the query."""
    session: str = field(repr=False, default="")

    @cached_property
    def policy(self) -> Policy:
        return load_policy(self.db)

    @property
    def state_dir(self) -> Path:
        return state_dir_of(self.db)

    def text(self, name: str) -> str:
        value = self.fields.get(name, "")
        return value if isinstance(value, str) else json.dumps(value, default=repr)

    def number(self, name: str) -> int | None:
        text = self.text(name)
        if text and not (text.isdecimal() and len(text) < 16):
            raise UserError(f"{name} must be a whole number.")
        return int(text) if text else None

    def one_of(self, name: str, *allowed: str) -> str:
        if self.text(name) not in allowed:
            raise UserError(f"{name} must be one of: {', '.join(filter(None, allowed))}.")
        return self.text(name)

    def named_device(self) -> Device:
        if device := self.policy.devices.get(int(self.path["id"])):
            return device
        raise web.HTTPNotFound

    def named_profile(self) -> Profile:
        if profile := self.policy.profiles.get(int(self.path["id"])):
            return profile
        raise web.HTTPNotFound


View = Callable[[RequestContext], Result]


class Route(NamedTuple):
    method: str
    path: str
    view: View
    access: Access
    max_upload: int
    """The bytes of a file that its form may carry."""


ROUTES: list[Route] = []


def _declare(method: str, path: str, access: Access, max_upload: int = 0) -> Callable[[View], View]:
    def add(view: View) -> View:
        ROUTES.append(Route(method, path.replace("{id}", r"{id:\d{1,15}}"), view, access, max_upload))
        return view

    return add


def get(path: str, access: Access = Access.PARENT) -> Callable[[View], View]:
    return _declare("GET", path, access)


def post(path: str, access: Access = Access.PARENT, max_upload: int = 0) -> Callable[[View], View]:
    return _declare("POST", path, access, max_upload)
