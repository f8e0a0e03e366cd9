"""When a document is refused for something other than its pictures: a setting, or not being readable."""

from hearthgate.policy.admission import admit
from hearthgate.policy.decisions import Action, Cause, Decision
from hearthgate.policy.document_scans import Fault, Unread
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Device, Documents

ALL_BLOCKED = Decision(Action.REPLACE, "all documents are blocked", Cause.DOCUMENTS_SETTING)
PASSED_BY_PARENT = Decision(Action.PASS, "a parent said that this document is fine")
LARGE_ARCHIVE = Decision(Action.PASS, "an archive that is too large to check passed unchecked")


def documents_note(device: Device, admitted: Decision) -> str:
    """Say that documents are blocked on a site that opens, if they are. A tunnel is not looked into."""
    is_blocked = admitted.action is Action.INTERCEPT and device.profile.documents is Documents.BLOCK
    return "PDFs, e-books and ZIP files are blocked, unless a parent lets one through" if is_blocked else ""


def judge_unread(policy: Policy, device: Device, host: str, unread: Unread, now: float) -> Decision:
    """Refuse a document that could not be read, unless a parent has allowed its host.

    When the box itself has failed, the refusal holds on every host, since another try may succeed.
    """
    if unread.fault is not Fault.SCANNER_FAILED and admit(policy, device, host, now).allowed:
        return Decision(Action.PASS, f"a document from an allowed site passed unchecked: {unread.why}")
    return Decision(Action.REPLACE, f"it cannot be checked, as {unread.why}")
