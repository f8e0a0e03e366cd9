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
    """Through a confined worker, as any picture is. What cannot be scored is left out."""
    scanner, examples = Scanner(current_model(state_dir), 1, private=state_dir), {}
    await scanner.start()
    try:
        async for path, scan in scan_files(scanner, files, ahead=2):
            if not isinstance(scan, Scored):
                continue
            digest = hashlib.sha256(path.read_bytes()).digest()
            if embedding := scanner.take_embedding(digest):
                seen = (site, None, scan.score, scan.protected, time.time())
                examples[path] = StoredEmbedding(
                    picture_id(digest), scanner.manifest.embedding_version, *seen, embedding
                )
    finally:
        await scanner.stop()
    return examples


def unsafe_cards(classifier: Classifier) -> list[StoredEmbedding]:
    results = {name: classifier.assess(card(name)) for name in UNSAFE_CARDS}
    return [
        StoredEmbedding(
            name,
            classifier.manifest.embedding_version,
            "",
            None,
            each.score,
            each.protected,
            0,
            each.embedding,
        )
        for name, each in results.items()
        if isinstance(each, Assessment)
    ]
