"""A subprocess may have been subverted, so the supervisor believes only well-formed replies."""

import msgspec
import pytest

from hearthgate.scan.process import MAX_REPLY_BYTES, SubprocessError
from hearthgate.scan.protocol import FRAME_HEAD, Done, Fatal, Infer, ScorePicture, WorkerReady, frame
from hearthgate.scan.worker import Worker


def framed(message, attachment=b""):
    return b"".join(frame(message, attachment))


def untyped(value):
    encoded = msgspec.msgpack.encode(value)
    return FRAME_HEAD.pack(len(encoded), 0) + encoded


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (FRAME_HEAD.pack(3, 0) + b"\xc1\xc1\xc1", "crashed"),
        (untyped({"type": "PictureScored", "scan": {"score": "safe"}}), "crashed"),
        (untyped({"type": "LoadCategories"}), "crashed"),
        (FRAME_HEAD.pack(1, MAX_REPLY_BYTES), "too much"),
        (framed(Done()), "stray message"),
        (framed(Infer(), b"tensor"), "stray tensor"),
        (framed(Fatal("no model")), "no model"),
    ],
    ids=["noise", "wrong type", "a request", "too large", "no result", "no Coral", "fatal"],
)
async def test_a_bad_reply_is_an_error_and_never_a_score(reply, cause, tmp_path, monkeypatch):
    output = framed(WorkerReady(is_sandboxed=True)) + reply
    (tmp_path / "liar.py").write_text(f"import os, sys\nos.write(1, {output!r})\nsys.stdin.buffer.read()\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    worker = await Worker.start("liar")
    try:
        with pytest.raises(SubprocessError, match=cause):
            await worker.run(ScorePicture(), b"picture")
    finally:
        await worker.stop()
