"""A picture that is on its way to the scanner when the model is switched."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.box import eventually
from tests.support.client import Client
from tests.support.patched import patched
from tests.support.pictures import PHOTO

MARK = b"hash this slowly"
# Hashing a marked picture makes a file, and takes until that file is gone.
SLOW_HASHING = """
import asyncio, pathlib
from hearthgate.filtering import pictures

async def digest_of(picture, real=pictures.digest_of, file=pathlib.Path({file!r})):
    if picture.endswith({mark!r}):
        file.touch()
        while file.exists():
            await asyncio.sleep(0.05)
    return await real(picture)

pictures.digest_of = digest_of"""


def test_a_picture_that_is_being_hashed_goes_to_the_new_model(new_box, origin, first_opinion_model, tmp_path):
    hashing = tmp_path / "hashing"
    prefix = patched(SLOW_HASHING.format(file=str(hashing), mark=MARK))
    with ThreadPoolExecutor() as pool, new_box(prefix=prefix) as box:
        reply = pool.submit(Client(box).get, origin.serve(PHOTO + MARK))
        eventually(hashing.exists, 30)
        box.switch_model(first_opinion_model)
        hashing.unlink()
        assert reply.result().body == PHOTO + MARK
