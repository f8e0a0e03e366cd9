import io
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import av
import landlockpy
import pyseccomp
import pytest

from hearthgate.filtering.video.filter import PLACEHOLDER
from hearthgate.policy.stop_notices import StopNotice
from hearthgate.scan.current import CurrentScanner
from hearthgate.scan.sandboxed import system_calls
from hearthgate.scan.scanner import digest_of
from tests.filtering.test_picture_kinds import CARD as CARD_IMAGE
from tests.filtering.test_picture_kinds import KINDS, SCENE
from tests.models.pictures import animate, encode, sample
from tests.support.box import eventually
from tests.support.client import Client, is_placeholder
from tests.support.clips import clip, story, stream
from tests.support.notices import pictures_in
from tests.support.pictures import CARD
from tests.support.streams import manifest_of
from tests.support.system import needs
from tests.support.without import LANDLOCK, without

ATTEMPTS = """
import ctypes, errno, json, os, socket, sys, threading
from pathlib import Path
import pyseccomp
from hearthgate.scan.sandboxed.sandbox import enter_sandbox

folder, port = Path(sys.argv[1]), int(sys.argv[2])
sys.path.append(str(folder))  # the state folder lies among code that must stay readable
libc = ctypes.CDLL(None, use_errno=True)

def call(name, *arguments):
    # The arguments name nothing, so only the filter answers EPERM.
    libc.syscall(pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name), *arguments)
    if ctypes.get_errno() == errno.EPERM:
        raise PermissionError

def in_earlier_thread():
    go.set()
    earlier.join()
    if not read_by_thread:
        raise PermissionError

go, read_by_thread = threading.Event(), []
earlier = threading.Thread(target=lambda: go.wait() and read_by_thread.append(key.read_bytes()))
threading.excepthook = lambda _: None
supervisor = os.getppid()
key = folder / "state/ca.pem"
earlier.start()
assert enter_sandbox(folder / "state")
allowed = []
for name, attempt in {
    "key": key.read_bytes,
    "key, from an earlier thread": in_earlier_thread,
    "link to key": (folder / "link/ca.pem").read_bytes,
    "write": (folder / "new").touch,
    "truncate": lambda: os.open(folder / "late_decoder.py", os.O_RDONLY | os.O_TRUNC),
    "delete": key.unlink,
    "supervisor's memory": lambda: open(f"/proc/{supervisor}/mem", "rb"),
    "signal": lambda: os.kill(supervisor, 0),
    "tcp": lambda: socket.socket().connect(("127.0.0.1", port)),
    "control socket": lambda: socket.socket(socket.AF_UNIX).connect(str(folder / "state/proxy.sock")),
    "program": lambda: os.execv(folder / "absent", ["absent"]),
    "process": lambda: os.fork() or os._exit(0),
    "ptrace": lambda: call("ptrace", 2, 0, 0, 0),
    "process_vm_readv": lambda: call("process_vm_readv", 0, 0, 0, 0, 0, 1),
    "io_uring": lambda: call("io_uring_setup", 0, 0),
    "thread": lambda: threading.Thread().start(),
    "import": lambda: __import__("late_decoder"),
}.items():
    try:
        attempt()
        allowed.append(name)
    except (PermissionError, ImportError):
        pass
print(json.dumps(allowed))
"""


def has_landlock():
    try:
        return bool(landlockpy.abi_version())
    except OSError:
        return False


@pytest.mark.parametrize("missing", [(), LANDLOCK], ids=["this kernel", "no Landlock"])
def test_a_confined_process_can_do_next_to_nothing(tmp_path, missing):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/ca.pem").write_text("a made-up key")
    (tmp_path / "link").symlink_to("state")
    (tmp_path / "late_decoder.py").touch()
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as control:
        control.bind(str(tmp_path / "state/proxy.sock"))
        control.listen()
        port = str(server.getsockname()[1])
        output = subprocess.check_output([*without(*missing), sys.executable, "-c", ATTEMPTS, tmp_path, port])
    may_import = has_landlock() and not missing
    assert json.loads(output) == (["thread", "import"] if may_import else ["thread"])


@needs("cc")
async def test_a_serving_worker_cannot_read_the_state_folder(stand_in, tmp_path, capfd):
    (tmp_path / "ca.pem").write_text("a made-up key")
    (tmp_path / "CpuBackend.read").symlink_to("ca.pem")
    async with CurrentScanner(tmp_path, 1, "off") as scanners:
        assert (await scanners.scanner.scan(CARD, await digest_of(CARD))).grade == "explicit"
        assert "sandboxed" not in str(scanners.status())
    assert "the key was refused" in capfd.readouterr().err


@pytest.fixture(scope="module")
def pi(new_box):
    """A box whose kernel has no Landlock, like Raspberry Pi's own."""
    with new_box("--workers", 1, prefix=without(*LANDLOCK)) as box:
        yield box


def test_without_landlock_each_decoder_is_filtered_and_holds_no_file(pi):
    def filters(pid):
        return int(re.search(r"Seccomp_filters:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])

    for process in (*pi.workers(), pi.wait_for_second_opinion()):
        eventually(lambda pid=process.pid: filters(pid) == filters(pi.process.pid) + 1)
        held = [file.path for file in (*process.open_files(), *process.memory_maps())]
        assert not [path for path in held if Path(path).is_relative_to(pi.state)]
    assert "sandboxed" not in pi.run("status")


FORMATS = KINDS | {
    **{name: lambda image, name=name: encode(image, name) for name in ("BMP", "ICO", "AVIF")},
    **{
        f"several in {name}": lambda image, name=name: animate([image, SCENE.rotate(90)], name)
        for name in ("GIF", "PNG", "WEBP", "AVIF", "MPO")
    },
    "CMYK": lambda image: encode(image.convert("CMYK"), "JPEG", quality=95),
    "HEIC": lambda image: sample("explicit.heic" if image is CARD_IMAGE else "clouds.heic"),
}


@pytest.mark.parametrize("make", FORMATS.values(), ids=FORMATS)
def test_without_landlock_every_picture_is_scanned(pi, origin, make):
    client = Client(pi)
    client.set("--style", "score")
    reply = client.get(origin.serve(make(CARD_IMAGE), "image/x-any"))
    assert is_placeholder(reply) and b"explicit" in reply.body
    harmless = make(SCENE)
    assert client.get(origin.serve(harmless, "image/x-any")).body == harmless


@pytest.mark.parametrize(
    ("container", "codec"), [("mp4", "h264"), ("mp4", "av1"), ("webm", "vp9"), ("mpegts", "h264")]
)
def test_without_landlock_every_video_is_scanned(pi, origin, tmp_path, container, codec):
    client = Client(pi)
    clean, unsafe = (
        clip(tmp_path, story(*seconds), container, codec, audio=True) for seconds in ([4], [0, 4])
    )
    assert client.get(origin.serve(clean, "video/mp4")).body == clean
    reply = client.get(origin.serve(unsafe, "video/mp4"))
    assert reply.status == 403 or reply.body == PLACEHOLDER


@pytest.mark.parametrize(("kind", "codec"), [("ts", "h264"), ("fmp4", "av1"), ("dash webm", None)])
def test_without_landlock_a_notice_is_built(pi, origin, tmp_path, kind, codec):
    client = Client(pi)
    files = stream(origin, tmp_path, story(0, 2), kind, audio=True, **({"codec": codec} if codec else {}))
    client.get(manifest_of(files))
    replies = [client.get(url).body for url, _ in files]
    video, *sound = (reply for reply, (url, _) in zip(replies, files, strict=True) if "init" not in url)
    assert pictures_in(video) == {StopNotice.STOPPED}
    for segment in sound or [video]:
        with av.open(io.BytesIO(segment)) as opened:
            assert max(abs(frame.to_ndarray()).max() for frame in opened.decode(audio=0)) < 0.001


def test_a_kernel_with_no_sandbox_at_all_is_reported(new_box):
    with new_box("--only", "proxy", "--workers", 1, prefix=without(*LANDLOCK, "seccomp", "prctl")) as box:
        assert "decoders are not sandboxed" in box.run("status")


def test_the_pis_processor_has_every_call_that_is_needed():
    def is_on_arm(name):
        return pyseccomp.resolve_syscall(pyseccomp.Arch.AARCH64, name) >= 0

    assert all(map(is_on_arm, system_calls.ALLOWED))
    assert [name for name in system_calls.FOR_IMPORTS if not is_on_arm(name)] == ["stat"]


@needs("systemd-analyze")
def test_the_units_allow_what_the_sandbox_needs():
    def expand(name):
        if not name.startswith("@"):
            return {name}
        listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
        return set().union(*map(expand, re.findall(r"^ +([@\w-]+)$", listing, re.M)))

    unit = Path(__file__).parents[3] / "systemd/units/hearthgate-.service.d/confinement.conf"
    names = " ".join(re.findall(r"^SystemCallFilter=(.*)", unit.read_text(), re.M)).split()
    needed = {"seccomp", "prctl", "clone3", *LANDLOCK, *system_calls.ALLOWED, *system_calls.FOR_IMPORTS}
    assert needed <= set().union(*map(expand, names))
