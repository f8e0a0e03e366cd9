"""A real socket.io server under Node.js, which also serves its own client to a browser."""

import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from hearthgate_models.storage import cache_folder

# These speak versions 4 and 3 of engine.io.
VERSIONS = ("4.8.4", "2.5.1")
TRANSPORTS = [
    {"transports": [name], "forceBase64": as_text}
    for name in ("websocket", "polling")
    for as_text in (False, True)
]
SERVER = """
const pictures = process.argv.slice(1).map(path => require("fs").readFileSync(path));
const server = require("http").createServer((_, reply) => {
    reply.setHeader("Content-Type", "text/html");
    reply.end('<script src="/socket.io/socket.io.js"></script>');
});
require("socket.io")(server, {perMessageDeflate: true}).on("connection", socket => {
    const sources = pictures.flatMap(bytes => [bytes, "data:image/jpeg;base64," + bytes.toString("base64")]);
    sources.forEach((source, number) => socket.emit("picture", `\\u00e9\\u{1f30d} ${number}`, source));
    socket.emit("done");
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
"""
# It returns each event's caption, and an address for its picture.
COLLECT = """options => new Promise((done, failed) => {
    const socket = io({...options, forceNew: true, reconnection: false}), events = [];
    const address = bytes => URL.createObjectURL(new Blob([bytes], {type: "image/jpeg"}));
    socket.on("picture", (caption, source) => events.push([caption, source.trim ? source : address(source)]));
    socket.on("done", () => { done(events); socket.close() });
    socket.on("connect_error", failed).on("disconnect", failed);
})"""


def _installed(version):
    folder = cache_folder() / "tests" / f"socket.io-{version}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        unfinished = mkdtemp(dir=folder.parent)
        command = ["npm", "install", "--silent", "--no-audit", "--ignore-scripts", f"socket.io@{version}"]
        subprocess.run([*command, "--prefix", unfinished], check=True)
        Path(unfinished).rename(folder)
    return folder


@contextmanager
def socket_io(version, folder, pictures):
    """Yield the address of a server that sends each picture as bytes, and then as a data URL."""
    paths = [folder / str(number) for number in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        path.write_bytes(picture)
    command = ["node", "--eval", SERVER, *paths]
    with subprocess.Popen(command, cwd=_installed(version), stdout=subprocess.PIPE) as server:
        try:
            yield f"http://localhost:{int(server.stdout.readline())}/"
        finally:
            server.terminate()
