"""Clearing the history."""

from pathlib import Path

from hearthgate.control.client import ProxyControl
from hearthgate.store.activity.queries import delete_history


def clear_history(state_dir: Path) -> None:
    """Drop the activity log, site evidence, embeddings and thumbnails, on disk and in the proxy's memory."""
    ProxyControl(state_dir).forget_history()
    delete_history(state_dir)
