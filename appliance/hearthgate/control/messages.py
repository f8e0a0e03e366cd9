"""What can be asked of a running service, and what it replies."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Part(StrEnum):
    """A service that has a control socket."""

    DNS = "dns"
    PROXY = "proxy"


class Command(StrEnum):
    """Both services answer `STATUS`. The rest are the proxy's, and `ProxyControl` describes them."""

    STATUS = "status"
    BLOCKED_PICTURES = "blocked"
    THUMBNAIL = "thumbnail"
    THUMBNAIL_IDS = "thumbnails"
    SAVE_SITES = "save_sites"
    SAVE_EMBEDDINGS = "save_embeddings"
    FORGET_SITE = "forget_site"
    FORGET_HISTORY = "forget"


class Topic(StrEnum):
    """What a notice is about. Scripts read these values from `status --json`."""

    ACTIVITY = "activity"
    BACKEND = "backend"
    CERTIFICATE = "certificate"
    CLOCK = "clock"
    CORAL = "coral"
    DEVICES = "devices"
    LEARNING = "learning"
    LISTS = "lists"
    MODEL = "model"
    NETWORK = "network"
    REQUESTS = "requests"
    SANDBOX = "confinement"
    SCANNER = "scanner"
    SECOND_OPINION = "second-opinion"
    SERVICE = "service"
    SETTINGS = "settings"
    SETUP = "setup"
    STORAGE = "storage"
    TLS_FAILURES = "broken"
    UPSTREAM = "upstream"


class Notice(NamedTuple):
    """Something that a parent should know, and what to do about it."""

    topic: Topic
    problem: str
    fix: str
    is_fault: bool = True
    """False for a mere note."""


@dataclass(frozen=True, slots=True)
class ProcessStatus:
    """What the services have in common. Services that run in one process report the same."""

    pid: int
    log_problem: str | None
    """Why the activity log cannot be written, if it cannot."""
    counts: list[tuple[str, str, int]]
    """A kind of activity, an action, and how often it was taken since the process started."""


@dataclass(frozen=True, slots=True)
class DnsStatus:
    """The DNS service's reply to `STATUS`."""

    process: ProcessStatus
    port: int
    upstream_down: bool


@dataclass(frozen=True, slots=True)
class CoralStatus:
    """Figures from a Coral that is in use."""

    inferences: int
    inference_ms: float
    """The time of one inference in its self-test."""


@dataclass(frozen=True, slots=True)
class ScannerStatus:
    """Which model scores pictures, on what, and any trouble with it."""

    model: str
    coral: CoralStatus | None
    """None while the model runs on the CPU."""
    notices: list[Notice]

    @property
    def backend(self) -> str:
        return "Edge TPU" if self.coral else "CPU"


@dataclass(frozen=True, slots=True)
class ProxyStatus:
    """The proxy's reply to `STATUS`."""

    process: ProcessStatus
    port: int
    local_only: bool
    """It listens on loopback, so no other device can reach it."""
    scanner: ScannerStatus


@dataclass(frozen=True, slots=True)
class BlockedPicture:
    """A picture that was replaced lately, as the Review page lists it."""

    id: str
    time: float
    device_id: int
    host: str
    score: float
    grade: str
    has_thumbnail: bool = False
    protected: bool = False
    is_by_part: bool = False
