"""The page that says for whom a site is blocked, and why. It asks the policy, so it needs no log."""

import time
from collections import defaultdict

from hearthgate.operations.activity_words import why_in_words
from hearthgate.operations.outcomes import stand_in
from hearthgate.operations.time_status import names_within
from hearthgate.policy.admission import admit
from hearthgate.policy.decisions import Action
from hearthgate.policy.document_refusals import documents_note
from hearthgate.policy.local_admission import follow_records
from hearthgate.policy.people import Device
from hearthgate.policy.typed_sites import host_meant
from hearthgate_admin.routes import Page, RequestContext, get


@get("/dns/why")
def why(context: RequestContext) -> Page:
    if not context.text("site").strip():
        return Page("why.html", {"host": "", "verdicts": []})
    policy = context.policy
    host = host_meant(context.text("site"))
    now = time.time()
    with_devices = {device.profile.id for device in policy.devices.values()}
    stand_ins = [stand_in(profile) for profile in policy.profiles.values() if profile.id not in with_devices]
    alike = defaultdict[tuple[bool, str], list[Device]](list)
    for device in (*policy.devices.values(), *stand_ins, policy.newcomer):
        decision = admit(policy, device, host, now)
        if decision.action is not Action.REFUSE:
            decision = follow_records(policy, device, host, decision, now)
        is_blocked = decision.action is Action.REFUSE
        reason = why_in_words(decision.action, decision.reason, decision.label) if decision.label else ""
        if note := documents_note(device, decision):
            reason = f"{reason} {note}.".lstrip()
        alike[is_blocked, reason].append(device)
    verdicts = [(*key, names_within(policy, alike[key])) for key in sorted(alike, reverse=True)]
    return Page("why.html", {"host": host, "verdicts": verdicts})
