"""Typed calls to the running services.

Each call blocks for up to two seconds. A service that is not running holds nothing in memory, so its
reply is then empty, and a command to it has nothing to do.
"""

from pathlib import Path
from typing import TypeVar

from hearthgate.control.messages import (
    AwayReport,
    BlockedPicture,
    Command,
    DhcpLease,
    DnsStatus,
    Part,
    ProxyStatus,
)
from hearthgate.control.transport import ask
from hearthgate.policy.signs import Sign

T = TypeVar("T")


def dns_status(state_dir: Path) -> DnsStatus | None:
    """Return None if the DNS service does not answer."""
    return ask(state_dir, Part.DNS, Command.STATUS, DnsStatus)


def dhcp_leases(state_dir: Path) -> list[DhcpLease] | None:
    """Return None if the DNS service, which knows where the lease file is, does not answer."""
    return ask(state_dir, Part.DNS, Command.LEASES, list[DhcpLease])


def away_report(state_dir: Path) -> AwayReport | None:
    """Return None if the DNS service, which knows where the report is, does not answer."""
    return ask(state_dir, Part.DNS, Command.AWAY, AwayReport)


def save_reports(state_dir: Path) -> None:
    """Have both services store what they have gathered for reports since their last batch."""
    for part in Part:
        ask(state_dir, part, Command.SAVE_REPORTS, object)


def forget_reports(state_dir: Path) -> None:
    """Have both services drop what they have gathered for reports and for alerts."""
    for part in Part:
        ask(state_dir, part, Command.FORGET_REPORTS, object)


def signs_since(state_dir: Path, part: Part, moment: float) -> list[Sign]:
    """Return the signs that a service has seen since a moment of the monotonic clock, the oldest first."""
    return ask(state_dir, part, Command.SIGNS, list[Sign], moment=repr(moment)) or []


class ProxyControl:
    """The proxy that is running on one state folder."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir

    def status(self) -> ProxyStatus | None:
        """Return None if the proxy does not answer."""
        return self._ask(Command.STATUS, ProxyStatus)

    def blocked_pictures(self) -> list[BlockedPicture]:
        """Return the pictures that were replaced lately, the newest first."""
        return self._ask(Command.BLOCKED_PICTURES, list[BlockedPicture]) or []

    def thumbnail(self, picture_id: str) -> bytes | None:
        """Return a small JPEG of a flagged or sampled picture, if it is still in memory."""
        return self._ask(Command.THUMBNAIL, bytes, picture_id=picture_id)

    def thumbnail_ids(self) -> set[str]:
        return self._ask(Command.THUMBNAIL_IDS, set[str]) or set()

    def save_sites(self) -> None:
        """Have the proxy store the site evidence that it has gathered since its last batch."""
        self._ask(Command.SAVE_SITES, object)

    def save_embeddings(self) -> None:
        """Have the proxy store the embeddings that it has gathered since its last batch."""
        self._ask(Command.SAVE_EMBEDDINGS, object)

    def forget_site(self, site: str) -> None:
        """Have the proxy drop one site's evidence, which its next batch would otherwise bring back."""
        self._ask(Command.FORGET_SITE, object, site=site)

    def forget_history(self) -> None:
        """Have the proxy drop all the thumbnails, site evidence and embeddings that it holds."""
        self._ask(Command.FORGET_HISTORY, object)

    def retry_coral(self) -> None:
        """Have the proxy compile the model or open the Coral now, if it is waiting to try either again."""
        self._ask(Command.RETRY_CORAL, object)

    def _ask(self, command: Command, reply_type: type[T], **arguments: str) -> T | None:
        return ask(self._state_dir, Part.PROXY, command, reply_type, **arguments)
