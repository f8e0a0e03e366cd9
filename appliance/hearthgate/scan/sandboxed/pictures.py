"""Scoring one picture in a worker."""

import io

from PIL import Image

from hearthgate.policy.scans import CategoryMatch, Scored, Tiny, Unscanned
from hearthgate.policy.zones import Zone
from hearthgate.scan.protocol import PictureReply, PictureScored, PictureTiny, PictureUnreadable, ScorePicture
from hearthgate_models.classifier import Classifier, TooSmall
from hearthgate_models.custom_categories import LegacyCategory
from hearthgate_models.errors import DamageError, ModelError, PictureError

THUMBNAIL_QUALITY = 60


def score_picture(classifier: Classifier, job: ScorePicture, picture: bytes) -> PictureReply:
    try:
        result = classifier.assess(picture, job.blocks_from)
    except PictureError as error:
        return PictureUnreadable(Unscanned(str(error), error.size, isinstance(error, DamageError)))
    except ModelError:
        return PictureUnreadable(Unscanned("the model gave no valid answer"))
    size = (result.width, result.height)
    if isinstance(result, TooSmall):
        return PictureTiny(Tiny(size))

    matches = [
        CategoryMatch(category.name, category.unwanted, category.sites, score)
        for category, score in result.category_scores()
    ]
    scan = Scored(
        size=size,
        score=result.score,
        grade=result.grade,
        classes=result.classes,
        colours=result.colours,
        protected=result.protected,
        matches=matches,
        is_settled=result.is_settled,
        is_cut_out=result.is_cut_out,
        is_by_part=result.is_by_part,
    )
    is_flagged = scan.highest_score >= classifier.manifest.thresholds[Zone.UNTRUSTED]
    is_for_learning = scan.highest_score >= job.embed_from
    thumbnail = thumbnail_of(result.pixels) if is_flagged or is_for_learning else b""
    if not is_for_learning:
        return PictureScored(scan, thumbnail=thumbnail)
    legacy_embedding = result.legacy_embedding() if _wants_legacy_embeddings(classifier) else b""
    return PictureScored(scan, result.embedding(), legacy_embedding, thumbnail)


def _wants_legacy_embeddings(classifier: Classifier) -> bool:
    """They are all that there is without an embedder, and a legacy category can be checked on no others."""
    has_legacy_category = any(isinstance(category, LegacyCategory) for category in classifier.categories)
    return has_legacy_category or not classifier.embedder


def thumbnail_of(pixels: Image.Image) -> bytes:
    jpeg = io.BytesIO()
    pixels.save(jpeg, "JPEG", quality=THUMBNAIL_QUALITY)
    return jpeg.getvalue()
