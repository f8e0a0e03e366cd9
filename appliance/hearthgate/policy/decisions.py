"""What the policy decides, and why."""

from enum import StrEnum
from typing import NamedTuple

LEADS_TO = "it leads to "
"""How the reason starts when a host is refused for where it leads. The log stores it."""


class Action(StrEnum):
    """What the box does with a lookup, a connection, a request, a picture, a video or a document."""

    REFUSE = "refuse"
    TUNNEL = "tunnel"
    """Relay TLS untouched. Unencrypted pictures are still filtered."""
    INTERCEPT = "intercept"
    """Decrypt TLS with the box's certificate, and filter what is inside."""
    PASS = "pass"
    REPLACE = "replace"
    """Send a placeholder in place of a picture or a video, or the block page in place of a document."""
    FAIL = "fail"
    """Something went wrong. No setting is to blame."""


class Cause(StrEnum):
    """The kind of setting behind a decision. Code branches on this, and never on a reason or a label.

    Each value is stored in the activity log, at the start of its `rule` column, so none may be reworded.
    """

    PAUSE = "pause"
    SCHEDULE = "schedule"
    BUDGET = "budget"
    FILTER_BYPASS = "side door"
    RULE = "rule"
    SERVICE = "service"
    CATEGORY = "category"
    LIST = "list"
    ALLOW_ONLY = "allow-only"
    SITE_SCORE = "site score"
    SELF_LABEL = "self-label"
    CATALOGUE = "built in:"
    SAFE_SEARCH = "safe mode forced"
    VIDEO_SETTING = "video setting"
    DOCUMENTS_SETTING = "documents setting"
    DEFAULT = ""
    """Only the device's mode or zone decided."""

    @property
    def is_time_limit(self) -> bool:
        """Whether more time would lift the decision, and no rule about the site would."""
        return self in (Cause.PAUSE, Cause.SCHEDULE, Cause.BUDGET)

    @property
    def shuts_out(self) -> bool:
        """Whether the decision says nothing against the host, so that an open page may still load from it."""
        return self.is_time_limit or self is Cause.ALLOW_ONLY

    def label(self, detail: str) -> str:
        """Name the one setting that decided, such as `service roblox`."""
        return f"{self} {detail}" if detail else self.value

    @classmethod
    def of_label(cls, label: str) -> "Cause":
        """Recover the cause of a decision from the activity log."""
        return next(cause for cause in cls if label.startswith(cause))


class Decision(NamedTuple):
    """What happens to one thing that a device asked for, with a reason that can be shown and logged.

    A decision holds for one moment, and is never cached: settings, zones and the hour all change.
    """

    action: Action
    reason: str
    """A clause for people to read, such as "it is bedtime"."""
    cause: Cause = Cause.DEFAULT
    detail: str = ""
    """Which rule, list, service, category or site it was."""
    server: str | None = None
    """A host to use in place of the one asked for, such as a SafeSearch server."""
    by_name: bool = False
    """The host is exempt from interception, but only at the addresses that its own domain resolves to."""
    stand_in: bool = False
    """DNS answers with `STAND_IN`, so that the host shares no connection with an exempt one."""
    allowed: bool = False
    """A parent allowed this host, so the CNAMEs that it leads to are not judged."""
    is_opening: bool = False
    """The host is let in where others are shut out, so the proxy dials it by its domain. See `openings`."""
    response_code: int | None = None
    """What DNS answers a refusal with, in place of an address, if a parent's `$dnsrewrite` says."""

    @property
    def label(self) -> str:
        """The setting that decided, as the log and `explain` show it. It is empty for the default."""
        return self.cause.label(self.detail)

    def through_alias(self, alias: str) -> "Decision":
        """Return an alias's refusal as that of a host which leads to it."""
        return self._replace(reason=f"{LEADS_TO}{alias}: {self.reason}")

    @property
    def reason_without_alias(self) -> str:
        return self.reason.partition(": ")[2] if self.reason.startswith(LEADS_TO) else self.reason
