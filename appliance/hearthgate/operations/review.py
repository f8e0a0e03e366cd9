"""What was hidden lately, and a parent's word that a picture, a video or a document was fine."""

import sqlite3
import time
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from hearthgate.control.client import ProxyControl
from hearthgate.control.messages import REVIEW_SECONDS, BlockedPicture
from hearthgate.errors import UserError
from hearthgate.operations.outcomes import Note, Outcome
from hearthgate.policy.document_passes import (
    DOCUMENT_ID_PREFIX,
    is_personal,
    new_copies_in_words,
    pass_in_words,
)
from hearthgate.policy.grades import Grade
from hearthgate.policy.household import Policy
from hearthgate.policy.people import Documents, Video
from hearthgate.policy.spared_sites import is_helpline
from hearthgate.policy.video import VIDEO_ID_PREFIX
from hearthgate.policy.words import listed, readable_host
from hearthgate.store.activity.hidden import hidden_by_device, hidden_in_all
from hearthgate.store.activity.kinds import ActivityKind
from hearthgate.store.database import Database, open_activity, state_dir_of
from hearthgate.store.device_history import merged_ids
from hearthgate.store.household.passed_documents import (
    add_passed_document,
    load_passed_documents,
    remove_passed_document,
)
from hearthgate.store.household.passed_videos import add_passed_video, load_passed_videos, remove_passed_video
from hearthgate.store.household.snapshot import load_policy
from hearthgate.store.learning.corrections import add_fine_picture, fine_pictures, remove_fine_picture
from hearthgate.store.learning.embeddings import embeddings_of
from hearthgate.store.learning.trainings import reaches_in_force

NO_RECORD = "The box has no record of a hidden picture, video or document in the last day."
WHY_UNSHOWN = (
    "Pictures are never saved, so they are gone after a restart, and the oldest give way when there are "
    "many. What could not be checked has no picture either."
)


class Hidden(NamedTuple):
    """What was hidden on one device in the last day."""

    device_id: int | None
    """None stands for what the log has counted but has no lines for."""
    pictures: list[BlockedPicture]
    unshown: int
    """At least this many more were hidden, counting repeats."""

    @property
    def unshown_in_words(self) -> str:
        times = "once" if self.unshown == 1 else f"{self.unshown:,} times"
        return f"Something that cannot be shown here was hidden at least {times}."


class Passed(NamedTuple):
    """A picture, a video or a document that a parent has called fine."""

    id: str
    time: float
    host: str
    what: str
    """Such as "A video"."""
    effect: str
    """Such as "it passes for everyone"."""


def hidden_lately(state_dir: Path) -> list[Hidden]:
    """Return what the proxy remembers of each device, and count from the log what it no longer does."""
    pictures, videos, total, merged = _logged(state_dir)
    remembered = defaultdict(list)
    for picture in ProxyControl(state_dir).blocked_pictures():
        # A helpline's document is remembered only so that the child can ask for it.
        if not is_helpline(picture.host):
            remembered[merged.get(picture.device_id, picture.device_id)].append(picture)
    found = []
    for device_id in dict.fromkeys([*remembered, *pictures, *videos]):
        shown = remembered[device_id]
        unshown = max(
            0, pictures[device_id] - sum(picture.times for picture in shown if not picture.is_video)
        )
        # A stopped video is logged again for each of its pieces, so its lines cannot be matched one for one.
        if not any(picture.is_video for picture in shown):
            unshown += videos[device_id]
        found.append(Hidden(device_id, shown, unshown))
        total -= max(pictures[device_id] + videos[device_id], sum(picture.times for picture in shown))
    return [*found, Hidden(None, [], total)] if total > 0 else found


def _logged(state_dir: Path) -> tuple[Counter[int], Counter[int], int, dict[int, int]]:
    """Return the last day's pictures and documents by device, its videos, their total, and merged ids."""
    since = time.time() - REVIEW_SECONDS
    try:
        with closing(open_activity(state_dir)) as log:
            # The total is read first, so that lines which are written meanwhile cannot seem to be missing.
            total = hidden_in_all(log, since)
            pictures = hidden_by_device(log, ActivityKind.PICTURE, since)
            pictures += hidden_by_device(log, ActivityKind.DOCUMENT, since)
            return pictures, hidden_by_device(log, ActivityKind.VIDEO, since), total, merged_ids(log)
    except sqlite3.DatabaseError:
        # The status reports a damaged log. What is in memory can still be reviewed.
        return Counter(), Counter(), 0, {}


def all_passed(db: Database) -> list[Passed]:
    """Return everything that has been called fine, the latest first."""
    found = [Passed(*picture, "A picture", "it passes for everyone") for picture in fine_pictures(db)]
    for key, video in load_passed_videos(db).items():
        found.append(Passed(key, video.time, video.host, "A video", "it plays unchecked for everyone"))
    for key, document in load_passed_documents(db).items():
        effect = pass_in_words(key, document.owner)
        what = f"“{document.name}”" if document.name else "A document"
        found.append(Passed(key, document.time, document.host, what, effect))
    return sorted(found, key=lambda passed: -passed.time)


def refused_documents(state_dir: Path, device_id: int) -> list[BlockedPicture]:
    """Return the documents that a device was refused in the last day, the latest first."""
    items = ProxyControl(state_dir).blocked_pictures()
    return [item for item in items if item.is_document and item.device_id == device_id]


def document_grades(state_dir: Path) -> dict[str, str]:
    """Return how each refused document's worst picture looked, by id, while Review remembers it."""
    items = ProxyControl(state_dir).blocked_pictures()
    return {item.id: item.grade for item in items if item.is_document and item.grade}


def fine_reach(state_dir: Path, policy: Policy, item_id: str) -> list[str]:
    """Say for whom calling something fine would loosen what, and for how long."""
    item = _in_review(state_dir, item_id)
    if item and item.is_document:
        effect = pass_in_words(item_id, _owner(policy, item))
        seen = ["You have seen only one of its pictures."] if item.grade else []
        reach = [f"Until you undo it, {effect}.", *new_copies_in_words(item_id)]
        return [f"It was refused because {item.reason}.", *seen, *reach]
    lines = [] if item else ["The box no longer remembers this one, which may have looked explicit."]
    if item and (item.protected or item.is_video or item.grade not in (Grade.QUESTIONABLE, Grade.RACY)):
        lines.append(f"This looked {item.grade} to the filter.")
    if item_id.startswith(VIDEO_ID_PREFIX):
        return [*lines, "For everyone: all of this video plays unchecked, until you undo it."]
    if item and item.is_by_part:
        lines.append("You have seen only one part or frame of it.")
    return [*lines, "For everyone: this one picture passes on every site, until you undo it."]


def call_fine(db: Database, item_id: str) -> Outcome:
    """Let one picture, video or document through, and say what follows."""
    state_dir = state_dir_of(db)
    item = _in_review(state_dir, item_id)
    if item_id.startswith(DOCUMENT_ID_PREFIX):
        if item is None:
            raise UserError(f"{item_id!r} is not among the documents in Review. Open it again first.")
        add_passed_document(db, item_id, item.host, _owner(load_policy(db), item), item.name)
        return document_outcome(load_policy(db), item_id)
    if not item_id.startswith(VIDEO_ID_PREFIX):
        ProxyControl(state_dir).save_embeddings()
        lesson = add_fine_picture(db, item_id, item.host if item else "")
        return [Note("That picture passes from now on, for everyone, until you undo it."), Note(lesson)]
    if item is None:
        raise UserError(
            f"{item_id!r} is not among the videos in Review. Play it again, and it will be listed."
        )
    add_passed_video(db, item_id, item.host)
    notes = [Note("That video plays from now on, until you undo it. Reload its page.")]
    for profile in load_policy(db).profiles.values():
        if profile.filtered and profile.video is Video.BLOCK:
            text = f"It still does not play for {profile.name}, whose video is switched off."
            notes.append(Note(text, f"/profiles/{profile.id}"))
    return notes


def document_outcome(policy: Policy, document_id: str) -> Outcome:
    """Say what a document's pass does, and for whom it does nothing."""
    effect = pass_in_words(document_id, policy.passed_documents[document_id].owner)
    sentences = [f"From now on, {effect}.", *new_copies_in_words(document_id), "You can undo that in Review."]
    notes = [Note(" ".join(sentences))]
    for profile in policy.profiles.values():
        if profile.filtered and profile.documents is Documents.BLOCK and not is_personal(document_id):
            text = f"Documents are blocked for {profile.name}, who needs a yes of their own."
            notes.append(Note(text, f"/profiles/{profile.id}"))
    return notes


def undo_fine(db: Database, item_id: str) -> Outcome:
    """Undo `call_fine`, and say what else that has ended, and what may still let the picture through."""
    if item_id.startswith(DOCUMENT_ID_PREFIX):
        remove_passed_document(db, item_id)
        return [Note("That document is treated like any other again.")]
    if item_id.startswith(VIDEO_ID_PREFIX):
        remove_passed_video(db, item_id)
        return [Note("That video is checked again.")]
    before = reaches_in_force(db)
    remove_fine_picture(db, item_id)
    after = reaches_in_force(db)
    sites = {embedding.site for embedding in embeddings_of(state_dir_of(db), item_id)}
    may_pass = [
        f"“{name}”"
        for name, reach in after.items()
        if not reach.unwanted and (reach.sites is None or not sites or sites.intersection(reach.sites))
    ]
    notes = [Note("That picture is judged by its score again.")]
    if may_pass:
        where = f" on {listed(map(readable_host, sites))}" if sites else ""
        text = (
            f"That picture is no longer called fine. It may still pass{where} as one like {listed(may_pass)}."
        )
        notes = [Note(text, "/learn")]
    for name in before.keys() - after.keys():
        text = f"“{name}” had learned from it, so that category stops acting within a minute."
        notes.append(Note(text, "/learn"))
    return notes


def _owner(policy: Policy, item: BlockedPicture) -> str:
    device = policy.devices.get(item.device_id)
    return device.owner_or_name if device else "whoever was refused it"


def _in_review(state_dir: Path, item_id: str) -> BlockedPicture | None:
    return next((item for item in ProxyControl(state_dir).blocked_pictures() if item.id == item_id), None)
