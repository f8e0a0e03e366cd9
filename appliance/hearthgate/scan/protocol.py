"""The messages between the supervisor and its subprocesses.

Each message is a frame: two lengths, then the message in MessagePack, then an *attachment* of raw bytes.
The attachment holds the picture, the video data or the tensor that the message is about. The supervisor
sends one request and waits for one reply, so no message needs an id.
"""

import struct
from math import inf

import msgspec

from hearthgate.policy.document_scans import Package, Unread
from hearthgate.policy.scans import Sample, Scored, Tiny, Unscanned
from hearthgate.policy.stop_notices import StopNotice

FRAME_HEAD = struct.Struct("!II")


class Message(msgspec.Struct, tag=True, frozen=True):
    """Every message is sent with the name of its class, by which the other side decodes it."""


class Track(msgspec.Struct, frozen=True):
    """What it takes to decode the key frames of one video track."""

    codec: str
    extradata: bytes
    """The codec's parameter sets, from the container's header."""
    rotation: int | None
    """The `PIL.Image.Transpose` that turns a frame upright."""


class KeyFrame(msgspec.Struct, frozen=True, array_like=True, order=True, gc=False):
    """Where in a plain MP4 one key frame is."""

    position: int
    size: int
    time: float
    seconds: float
    """How much of the video it stands for."""
    track: int
    """An index into the video's tracks."""


# Jobs.


class ScorePicture(Message, frozen=True):
    """Score the attached picture. The reply is a `PictureReply`."""

    embed_from: float = inf
    """The score, block categories included, from which the asker will keep the picture's embedding."""
    blocks_from: float | None = None
    """The score from which the asker blocks, and so wants a second opinion. None means in any zone."""


class IndexVideo(Message, frozen=True):
    """Read the attached header. The reply is `VideoIndex` or `VideoUnreadable`."""

    container: str


class ScoreKeyFrame(Message, frozen=True):
    """Score the attached packet of a plain MP4. The reply is `VideoSamples` or `VideoUnreadable`."""

    track: Track
    time: float
    seconds: float
    blocks_from: float | None = None


class ScoreVideoUnit(Message, frozen=True):
    """Score the key frames of an attached unit. The reply is `VideoSamples` or `VideoUnreadable`.

    A unit can be demuxed by itself. It is a header with an MP4 fragment or a WebM cluster after it, or a
    stretch of a transport stream.
    """

    container: str
    after: float | None = None
    """The time of the video's last sample, so that key frames right after it can be skipped."""
    is_cut: bool = False
    """The unit ends in the middle of a packet, so its last packet is left out."""
    header_is_guess: bool = False
    """The header may be another stream's. A corrupt frame then shows that the guess was wrong."""
    blocks_from: float | None = None


class MakeNotice(Message, frozen=True):
    """Build a segment to play in place of the attached one. The reply is `NoticeMade` or `VideoUnreadable`.

    The attachment has its header in front. With no attachment, the last four fields describe the segment.
    With one, `seconds` may give a length other than its own.
    """

    container: str
    notice: StopNotice
    start: float = 0
    seconds: float = 0
    has_video: bool = True
    has_audio: bool = True


class PatchFrames(Message, frozen=True):
    """Fit a notice to the frames that the attached index of a plain MP4 lists, from a position in its file.

    The reply is `FramePatches` or `VideoUnreadable`.
    """

    notice: StopNotice
    position: int


VideoJob = IndexVideo | ScoreKeyFrame | ScoreVideoUnit | MakeNotice | PatchFrames
Job = ScorePicture | VideoJob


# Requests, from the supervisor.


class LoadCategories(Message, frozen=True):
    """Use the attached custom categories. The reply is `CategoriesLoaded`."""


class RunJob(Message, frozen=True):
    """Do a job. Before its reply, the worker may send an `Infer` or an `AskSecondOpinion` for each view."""

    job: Job
    use_coral: bool


class Rest(Message, frozen=True):
    """No job has come for a while, so give back the memory that earlier ones used. The reply is `Done`."""


class SelfTest(Message, frozen=True):
    """Run the test cards through a shared network. The reply is `Done` or `Fatal`."""


class OpenDocument(Message, frozen=True):
    """Start on the attached PDF or archive. The reply is a `DocumentStep`."""


class NextStep(Message, frozen=True):
    """Go on with the open document. The reply is a `DocumentStep`."""

    is_last: bool = False
    """The time is up, so the reply must be `DocumentRead`."""


# These go from a worker to a shared network's process and back, by way of the supervisor.


class Infer(Message, frozen=True):
    """Run the attached input tensor through the Coral. The reply is `Outputs`."""


class Outputs(Message, frozen=True):
    """The network's outputs are attached. If none are, the worker must run the network itself."""


class AskSecondOpinion(Message, frozen=True):
    """Score the attached RGB pixels with the second network. The reply is `SecondScore`.

    A worker that has asked may be sent other jobs before that reply.
    """


class SecondScore(Message, frozen=True):
    """The second network's raw score, or None if the first opinion has to stand."""

    score: float | None


# Replies, from a subprocess.


class WorkerReady(Message, frozen=True):
    """A worker's first message: its model has loaded."""

    is_sandboxed: bool


class CategoriesLoaded(Message, frozen=True):
    """The worker has its custom categories."""

    waiting: list[str]
    """The names of those that cannot act, because it has no embedder."""


class CoralReady(Message, frozen=True):
    """The first message of the Coral's process: the chip has passed its self-test."""

    input_bytes: int
    inference_ms: float


class Done(Message, frozen=True):
    """A request that has no result has succeeded."""


class Fatal(Message, frozen=True):
    """The subprocess cannot go on, and is about to exit."""

    why: str


class PictureScored(Message, frozen=True):
    """The picture has a score."""

    scan: Scored
    embedding: bytes = b""
    legacy_embedding: bytes = b""
    thumbnail: bytes = b""
    """A small JPEG, if some zone would block the picture."""


class PictureTiny(Message, frozen=True):
    """The picture is too small to need a score."""

    scan: Tiny


class PictureUnreadable(Message, frozen=True):
    """The picture cannot be decoded or scored."""

    scan: Unscanned


class VideoIndex(Message, frozen=True):
    """A header's video tracks, and for a plain MP4 the key frames to score, in order of position."""

    tracks: list[Track]
    keys: list[KeyFrame]


class VideoSamples(Message, frozen=True):
    """The key frames that were scored. There are none in audio, or between two key frames."""

    samples: list[Sample]


class NoticeMade(Message, frozen=True):
    """A segment that shows a notice. It opens with a header of its own."""

    segment: bytes


class FramePatches(Message, frozen=True):
    """Each frame's position in the file, and the bytes to put there."""

    patches: list[tuple[int, bytes]]


class VideoUnreadable(Message, frozen=True):
    """The video is damaged or encrypted, or its codec is not supported."""

    why: str


class StillReading(Message, frozen=True):
    """The survey of the document goes on."""


class PictureFound(Message, frozen=True):
    """One picture of the document is attached."""

    place: str
    is_full_size: bool


class DocumentRead(Message, frozen=True):
    """The document has no more pictures to score, and has been closed."""

    unread: Unread | None
    package: Package | None
    is_complete: bool


DocumentStep = StillReading | PictureFound | DocumentRead
PictureReply = PictureScored | PictureTiny | PictureUnreadable
VideoReply = VideoIndex | VideoSamples | NoticeMade | FramePatches | VideoUnreadable
JobReply = PictureReply | VideoReply

_Relayed = Infer | Outputs | AskSecondOpinion | SecondScore
Request = LoadCategories | RunJob | Rest | SelfTest | OpenDocument | NextStep | _Relayed
Reply = WorkerReady | CategoriesLoaded | CoralReady | Done | Fatal | JobReply | DocumentStep | _Relayed

decode_request = msgspec.msgpack.Decoder[Request](Request).decode
decode_reply = msgspec.msgpack.Decoder[Reply](Reply).decode
_encode = msgspec.msgpack.Encoder().encode


def frame(message: Message, attachment: bytes) -> tuple[bytes, bytes]:
    """Return a frame in two pieces, so that a large attachment is not copied."""
    encoded = _encode(message)
    return FRAME_HEAD.pack(len(encoded), len(attachment)) + encoded, attachment
