"""The refused documents that a parent has let through. A document's bytes are never stored."""

import time

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.document_passes import PassedDocument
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
