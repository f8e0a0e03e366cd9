"""Embedding pictures that did not come through the proxy."""

import hashlib
import time
from collections.abc import Iterable
from pathlib import Path

from hearthgate.policy.scans import Scored
from hearthgate.scan.files import scan_files
from hearthgate.scan.recent import picture_id
from hearthgate.scan.scanner import Scanner
from hearthgate.store.learning.embeddings import StoredEmbedding
from hearthgate_models.cards import UNSAFE_CARDS, card
from hearthgate_models.classifier import Assessment, Classifier
from hearthgate_models.library import current_model


async def embed_files(state_dir: Path, files: Iterable[Path], site: str) -> dict[Path, StoredEmbedding]:
    """Embed files as if they had been seen on `site`, leaving out those that cannot be scored.

    They are decoded in a sandboxed worker, like any other picture.
    """
    scanner = Scanner(current_model(state_dir), 1, private=state_dir)
    examples = {}
    await scanner.start()
    try:
        async for path, scan in scan_files(scanner, files, ahead=2):
            if not isinstance(scan, Scored):
                continue
            digest = hashlib.sha256(path.read_bytes()).digest()
            if embedding := scanner.take_embedding(digest):
                examples[path] = StoredEmbedding(
                    picture=picture_id(digest),
                    model=scanner.manifest.embedding_version,
                    site=site,
                    text=None,
                    score=scan.score,
                    protected=scan.protected,
                    time=time.time(),
                    embedding=embedding,
                )
    finally:
        await scanner.stop()
    return examples


def unsafe_cards(classifier: Classifier) -> list[StoredEmbedding]:
    """Embed the unsafe test cards, which no allow category may clear. A card's name stands in for its id."""
    cards = []
    for name in UNSAFE_CARDS:
        result = classifier.assess(card(name))
        if isinstance(result, Assessment):
            cards.append(
                StoredEmbedding(
                    picture=name,
                    model=classifier.manifest.embedding_version,
                    site="",
                    text=None,
                    score=result.score,
                    protected=result.protected,
                    time=0,
                    embedding=result.embedding,
                )
            )
    return cards
