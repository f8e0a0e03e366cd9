"""What can be asked of a running service, and what it replies."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from hearthgate.policy.words import without_commands
from hearthgate_models.edgetpu.obstacles import Obstacle

CHECK_SECONDS = 60.0
# A result that is older than this proves nothing. It allows for two slow runs in a row.
STALE_SECONDS = 3 * CHECK_SECONDS
# The proxy remembers a blocked picture or a thumbnail for this long.
REVIEW_SECONDS = 24 * 3600


class Part(StrEnum):
    """A service that has a control socket."""

    DNS = "dns"
    PROXY = "proxy"


class Command(StrEnum):
    """Both services answer the first four, DNS the last two, and the proxy the rest. See `client`."""

    STATUS = "status"
    SAVE_REPORTS = "save_reports"
    FORGET_REPORTS = "forget_reports"
    SIGNS = "signs"
    BLOCKED_PICTURES = "blocked"
    THUMBNAIL = "thumbnail"
    THUMBNAIL_IDS = "thumbnails"
    SAVE_SITES = "save_sites"
    SAVE_EMBEDDINGS = "save_embeddings"
    FORGET_SITE = "forget_site"
    FORGET_HISTORY = "forget"
    RETRY_CORAL = "retry_coral"
    LEASES = "leases"
    AWAY = "away"


@dataclass(frozen=True, slots=True)
class AwayReport:
    """What the root one-shot last saw of the WireGuard interface."""

    problem: str = ""
    contacts: dict[str, tuple[float, float]] = field(default_factory=dict)
    """When each public key last connected, and when it last did so from outside."""


class Topic(StrEnum):
    """What a notice is about. Scripts read these values from `status --json`."""

    ACTIVITY = "activity"
    ALERTS = "alerts"
    AWAY = "away"
    BACKEND = "backend"
    CERTIFICATE = "certificate"
    CLOCK = "clock"
    CORAL = "coral"
    DEVICES = "devices"
    LEARNING = "learning"
    LISTS = "lists"
    MODEL = "model"
    NETWORK = "network"
    PASSWORD = "password"
    REQUESTS = "requests"
    SANDBOX = "confinement"
    SCANNER = "scanner"
    SECOND_OPINION = "second-opinion"
    SERVICE = "service"
    SETTINGS = "settings"
    SETUP = "setup"
    STORAGE = "storage"
    INTERCEPTION_FAILURES = "broken"
    UPDATES = "updates"
    UPSTREAM = "upstream"


class Notice(NamedTuple):
    """Something that a parent should know, and what to do about it."""

    topic: Topic
    problem: str
    fix: str
    """A command or a raw error goes in backticks, in a sentence of its own."""
    is_fault: bool = True
    """False for a mere note."""

    @property
    def advice(self) -> str:
        """The fix as the admin site gives it: without the sentences that are for the command line."""
        return without_commands(self.fix) or "Whoever installed the box can mend this from its command line."


CA_DAMAGED = Notice(
    Topic.CERTIFICATE,
    "The box's certificate file, ca.pem, is damaged or missing.",
    "A running box mends it by itself. Otherwise restore a backup. With none, run `hearthgate ca rotate` and "
    "set each device up again.",
)


class DhcpLease(NamedTuple):
    """An address that the box has lent to a device."""

    mac: str
    address: str
    host_name: str | None
    """What the device calls itself."""
    expires: int


class Check(StrEnum):
    """What the box proves about itself. Scripts read these values from `status --json` and the metrics."""

    PICTURES = "pictures"
    LISTS = "lists"
    UPSTREAM = "upstream"
    FIREWALL = "firewall"
    CLOCK = "clock"
    TRAFFIC = "traffic"


@dataclass(frozen=True, slots=True)
class CheckResult:
    """The latest result of one of a service's checks of itself."""

    check: Check
    fault: Notice | None
    age: float
    """Seconds since it was found, by a clock that never jumps."""


def fresh_result(status: "DnsStatus | ProxyStatus | None", check: Check) -> CheckResult | None:
    """Return None if the service is down, or its result is missing or stale."""
    results = status.checks if status else ()
    return next((result for result in results if result.check is check and result.age < STALE_SECONDS), None)


def has_passed(status: "DnsStatus | ProxyStatus | None", check: Check) -> bool:
    result = fresh_result(status, check)
    return result is not None and result.fault is None


@dataclass(frozen=True, slots=True)
class ProcessStatus:
    """What the services have in common. Services that run in one process report the same."""

    pid: int
    log_problem: str | None
    """Why the activity log cannot be written, if it cannot."""
    counts: list[tuple[str, str, int]]
    """A kind of activity, an action, and how often it was taken since the process started."""


@dataclass(frozen=True, slots=True)
class UpstreamHealth:
    """How one DNS server has done since the service started, or the history was cleared."""

    server: str
    answers: int = 0
    failures: int = 0
    failures_in_a_row: int = 0
    typical_ms: int | None = None
    """The median time of its latest answers."""
    last_error: str | None = None
    """A clause in plain words."""
    last_error_time: float | None = None
    is_main: bool = True
    """False for one that is asked only about some zone."""


@dataclass(frozen=True, slots=True)
class DnsStatus:
    """The DNS service's reply to `STATUS`."""

    process: ProcessStatus
    port: int
    checks: list[CheckResult]
    forced_upstreams: list[str]
    """The hosts that `--upstream-dns` names. They are asked whatever the setting says."""
    upstreams: list[UpstreamHealth] = field(default_factory=list)
    has_dhcp_stopped: bool = False
    is_offline: bool = False
    """Whether `--offline` keeps the service from downloading lists."""


class CoralStage(StrEnum):
    """How far a Coral is from being in use. Scripts read these values from `status --json`."""

    OFF = "off"
    ABSENT = "absent"
    UNPLUGGED = "unplugged"
    NO_DRIVER = "no driver"
    CHECKING = "checking"
    DOWNLOADING = "downloading"
    COMPILING = "compiling"
    NOT_COMPILED = "not compiled"
    STARTING = "starting"
    WORKING = "working"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class CoralState:
    """A Coral's stage, and what holds it there."""

    stage: CoralStage = CoralStage.ABSENT
    obstacle: Obstacle | None = None
    error: str = ""
    seconds: int | None = None
    """How long compiling has taken so far or, if it has failed, how long it is until the next try."""
    is_card: bool = False
    """The Coral that has failed is an M.2 card, and not a stick."""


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
    coral_state: CoralState = CoralState()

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
    checks: list[CheckResult]


@dataclass(frozen=True, slots=True)
class BlockedPicture:
    """A replaced picture, the frame that stopped a video, or a refused document, as Review lists it."""

    id: str
    time: float
    device_id: int
    host: str
    score: float
    grade: str
    has_thumbnail: bool = False
    protected: bool = False
    is_by_part: bool = False
    is_video: bool = False
    is_document: bool = False
    """A document has no grade unless it was refused for its pictures."""
    name: str = ""
    """A document's file name."""
    reason: str = ""
    """Why a document was refused."""
    times: int = 1
    """How often it was hidden on this device."""
