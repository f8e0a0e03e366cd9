"""The refused documents that a parent has let through. A document's bytes are never stored."""

import time

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.document_passes import PassedDocument, is_personal
from hearthgate.store.database import settings_change


def load_passed_documents(db: Database) -> dict[str, PassedDocument]:
    rows = db.execute("SELECT id, host, time, owner, name FROM passed_documents ORDER BY time DESC")
    return {document_id: PassedDocument(*rest) for document_id, *rest in rows}


def add_passed_document(db: Database, document_id: str, host: str, owner: str, name: str) -> None:
    """Store a pass, which also answers every request that is waiting for the document."""
    with settings_change(db):
        values = [document_id, host, time.time(), owner, name]
        db.execute(
            "REPLACE INTO passed_documents (id, host, time, owner, name) VALUES (?, ?, ?, ?, ?)", values
        )
        db.execute(
            "UPDATE wishes SET answered = 1, answer = 'yes' WHERE document_id = ? AND NOT answered",
            [document_id],
        )


def remove_passed_document(db: Database, document_id: str) -> None:
    with settings_change(db):
        if not db.execute("DELETE FROM passed_documents WHERE id = ?", [document_id]).rowcount:
            raise UserError(f"{document_id!r} is not a document that was passed. It may be undone already.")


def rename_owner(db: Database, old_name: str, new_name: str) -> None:
    """Have passes follow a person, or a device with no owner, to a new name."""
    with settings_change(db):
        db.execute("UPDATE passed_documents SET owner = ? WHERE owner = ?", [new_name, old_name])


def remove_personal_passes(db: Database, owner: str) -> None:
    with settings_change(db):
        for (document_id,) in db.execute(
            "SELECT id FROM passed_documents WHERE owner = ?", [owner]
        ).fetchall():
            if is_personal(document_id):
                remove_passed_document(db, document_id)


def remove_personal_requests(db: Database, device_id: int) -> None:
    """Drop a device's waiting requests for personal passes, which would be for the owner that it had."""
    query = "SELECT id, document_id FROM wishes WHERE device_id = ? AND NOT answered"
    with settings_change(db):
        for request_id, document_id in db.execute(query, [device_id]).fetchall():
            if is_personal(document_id):
                db.table("wishes").delete(request_id)
