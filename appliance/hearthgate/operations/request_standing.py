"""How what a child asked for stands now. It is read from the policy, since an answer can be overtaken."""

from enum import StrEnum

from hearthgate.policy.admission import admit
from hearthgate.policy.decisions import Action
from hearthgate.policy.document_passes import is_personal
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Device, Documents
from hearthgate.store.household.access_requests import AccessRequest, Answer, AskedDocument


class DocumentStanding(StrEnum):
    """What another try at a refused document would meet."""

    REFUSED = "refused"
    """Neither a pass nor the setting opens it. A looser zone or a rule for its site still might."""
    OPEN = "open"
    SCANNED = "scanned"
    """The setting no longer stops it, but its pictures may."""
    SWITCHED_OFF = "switched-off"
    """It has a pass, which a block on all documents overrides."""


def document_standing(policy: Policy, device: Device, document: AskedDocument) -> DocumentStanding:
    profile = policy.devices.get(device.id, device).profile
    if not profile.filtered or profile.documents is Documents.ALLOW:
        return DocumentStanding.OPEN
    is_blocked = profile.documents is Documents.BLOCK
    is_passed = document.id in policy.passed_documents
    if is_personal(document.id):
        return DocumentStanding.SCANNED if is_passed or not is_blocked else DocumentStanding.REFUSED
    if not is_passed:
        return DocumentStanding.REFUSED
    if is_blocked and not _has_personal_pass(policy, device, document):
        return DocumentStanding.SWITCHED_OFF
    return DocumentStanding.OPEN


def is_yes_overtaken(policy: Policy, request: AccessRequest, now: float) -> bool:
    """Whether a parent said yes to something that is blocked all the same."""
    if request.answer is not Answer.YES:
        return False
    if request.document_id:
        document = AskedDocument(request.document_id, request.document_name, request.host, request.reason)
        standing = document_standing(policy, request.device, document)
        return standing in (DocumentStanding.REFUSED, DocumentStanding.SWITCHED_OFF)
    return request.names_site and admit(policy, request.device, request.host, now).action is Action.REFUSE


def _has_personal_pass(policy: Policy, device: Device, document: AskedDocument) -> bool:
    wanted = (document.host, document.name, device.owner_or_name)
    return any(
        is_personal(key) and (passed.host, passed.name, passed.owner) == wanted
        for key, passed in policy.passed_documents.items()
    )
