"""The box as it is deployed: three services on one state folder, with a Pi's four workers."""

from contextlib import ExitStack, suppress

import psutil

from tests.support.box import Box

PARTS = ("admin", "dns", "proxy")
WORKERS = 4


class Services(Box):
    """Stands in for a `Box`. Its `process` is the proxy's."""

    def __init__(self, state, *options, **keywords):
        options = ("--workers", WORKERS, *options)
        with ExitStack() as started:  # If one fails to start, the others are stopped.
            self.parts = {
                part: started.enter_context(Box(state, "--only", part, *options, **keywords))
                for part in PARTS
            }
            started.pop_all()
        proxy = self.parts["proxy"]
        self.state, self.stderr, self.ca_file, self.port = state, proxy.stderr, proxy.ca_file, proxy.port
        self.ports = {part: box.ports[part] for part, box in self.parts.items()}

    @property
    def process(self):
        return self.parts["proxy"].process

    def start(self):
        for box in self.parts.values():
            box.start()

    def stop(self, kill=False):
        for box in self.parts.values():
            subprocesses = box.subprocesses()
            box.stop(kill)
            for process in subprocesses:  # as systemd would
                with suppress(psutil.NoSuchProcess):
                    process.kill()
