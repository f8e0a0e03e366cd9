"""Setting learning up at its first use, and bringing along what was kept before that."""

import asyncio
from contextlib import closing
from pathlib import Path

from hearthgate.control.client import ProxyControl
from hearthgate.errors import UserError
from hearthgate.learning.examples import embed_thumbnails
from hearthgate.store.database import open_settings
from hearthgate.store.learning.categories import legacy_only_examples, renew_examples
from hearthgate.store.learning.embeddings import add_embeddings, legacy_only_ids
from hearthgate_models.embedder import has_embedder
from hearthgate_models.errors import DownloadError, ModelError

_FROM_FILES = "set it up from files with `hearthgate learn setup --from FOLDER`"


def ensure_embedder(state_dir: Path, source: Path | None = None) -> None:
    """Fetch and build the embedder, unless it is there. A failure raises `UserError`."""
    if has_embedder(state_dir):
        return
    # This import loads the builder, which is needed only once.
    from hearthgate_models.embedder.build import install_embedder

    # This makes the state folder, with the right permissions, if it is new.
    open_settings(state_dir).close()
    try:
        install_embedder(state_dir, source)
    except DownloadError as error:
        cause = getattr(error.__cause__, "reason", error.__cause__)
        raise UserError(
            f"Learning could not be downloaded ({cause}). Check the box's internet connection and try again, "
            f"or {_FROM_FILES}."
        ) from error
    except ModelError as error:
        if source:
            raise UserError(f"Learning could not be set up from {source}: {error}.") from error
        raise UserError(f"Learning could not be set up: {error}. Try again, or {_FROM_FILES}.") from error


def renewable_examples(state_dir: Path) -> set[str]:
    """Return the ids of the legacy examples that still have a thumbnail."""
    with closing(open_settings(state_dir)) as db:
        return legacy_only_examples(db) & ProxyControl(state_dir).thumbnail_ids()


def renew_from_thumbnails(state_dir: Path) -> None:
    """Give the embedder's embedding to each stored picture and example that lacks one and has a thumbnail."""
    renewable = legacy_only_ids(state_dir) & ProxyControl(state_dir).thumbnail_ids()
    renewable |= renewable_examples(state_dir)
    if renewable:
        embeddings = asyncio.run(embed_thumbnails(state_dir, renewable))
        add_embeddings(state_dir, embeddings)
        with closing(open_settings(state_dir)) as db:
            renew_examples(db, embeddings)
