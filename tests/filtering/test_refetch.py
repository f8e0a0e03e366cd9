"""What the box reads of a file is the part that it asked for, whatever part the origin sends."""

import random
import re

import pytest

from tests.support.clips import clip, story
from tests.support.pictures import CARD


def serve_in_parts(origin, body, choose):
    """The device gets the rest of the file, as it asks. The box's ranges are changed by `choose`."""

    def respond(handler):
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", handler.headers["Range"]).groups()
        first, last = choose(int(first), int(last)) if last else (int(first), len(body))
        part = body[first : last + 1]
        handler.reply(part, {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(body)}"}, 206)

    return origin.script(respond)


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    return clip(tmp_path_factory.mktemp("clips"), story(4), "mp4", "h264")


@pytest.mark.parametrize(
    "choose",
    [lambda first, last: (first - first % 512, last), lambda first, last: (first, min(last, first + 499))],
    ids=["starts early", "ends early"],
)
def test_a_video_plays_from_an_origin_that_picks_its_own_ranges(client, origin, film, choose):
    reply = client.get(serve_in_parts(origin, film, choose), {"Range": "bytes=2000-"})
    assert (reply.status, reply.body) == (206, film[2000:])


def test_a_part_that_starts_late_is_not_read_as_the_one_asked_for(client, origin, film):
    url = serve_in_parts(origin, film, lambda first, last: (first and first + 1, last))
    reply = client.get(url, {"Range": "bytes=2000-"})
    assert reply.status == 403 and b"the site sent another" in reply.body


def test_the_middle_of_a_picture_is_not_taken_for_its_start(client, origin):
    picture = CARD + random.Random(1).randbytes(4000)
    url = serve_in_parts(origin, picture, lambda first, last: (len(CARD), len(picture)))
    assert client.get(url, {"Range": "bytes=2-"}).status == 502
