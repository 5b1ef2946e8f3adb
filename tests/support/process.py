"""A real `tickgate run` as a child process, and ptys to stand in for its serial ports."""

import json
import os
import select
import signal
import subprocess
import tempfile
import time
import tty
from datetime import datetime
from pathlib import Path

from support import fork_server
from support.servers import PATIENCE_S, wait_until

CHECKOUT_COMMAND = fork_server.COLD_COMMAND


class Pty:
    """A serial device behind a symlink, like those in /dev/serial/by-id."""

    def __init__(self, link):
        self.link = Path(link)
        self._descriptors = ()

    def __enter__(self):
        self.plug()
        return self

    def __exit__(self, *_):
        self.unplug()

    def plug(self):
        self._descriptors = self._device, self._port = os.openpty()
        tty.setraw(self._port)
        self.link.symlink_to(os.ttyname(self._port))

    def unplug(self):
        self.link.unlink(missing_ok=True)
        for descriptor in self._descriptors:
            os.close(descriptor)
        self._descriptors = ()

    def replace(self):
        """Another pty behind the same link. It is made before the old one goes, so its name differs."""
        old = self._descriptors
        self.link.unlink()
        self.plug()
        for descriptor in old:
            os.close(descriptor)

    def write(self, data):
        while data:
            data = data[os.write(self._device, data) :]

    def read(self):
        """What has been written to the port since the last call."""
        return os.read(self._device, 65536) if select.select([self._device], [], [], 0)[0] else b""

    def feed(self, lines):
        """Write whole lines, and wait until they are read. Returns wall-clock times before and after their reading."""
        before = time.time()
        for data in (lines, b"\n"):  # The reader is done with the lines once it comes back for the blank one.
            self.write(data)
            wait_until(lambda: not select.select([self._port], [], [], 0)[0], what=f"{self.link} to be read")
        return before, time.time()


class GatewayProcess:
    """Runs in `folder`, which is its home too. Started by the time that `with` is entered, and killed on leaving.

    Its state is in `folder`/state unless `state_dir` is None. `streams` may replace Popen's stdout or stderr.
    """

    def __init__(self, folder, graph, *arguments, command=None, state_dir="state", env=None, **streams):
        self.folder = Path(folder)
        self.graph_file = self.folder / "graph.toml"
        self.graph_file.write_text(graph)
        output = Path(tempfile.mkdtemp(prefix="run-", dir=folder))
        self._stdout, self._stderr = output / "stdout", output / "stderr"
        state = ("--state-dir", state_dir) if state_dir else ()
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.process = (subprocess.Popen if command else fork_server.start)(
                [*(command or ()), "run", self.graph_file, *state, *arguments],
                cwd=folder,
                env={"PATH": os.environ["PATH"], "HOME": str(folder), **(env or {})},
                **{"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr, **streams},
            )
        self._keeps_logs = "stderr" not in streams

    def __enter__(self):
        try:
            if self._keeps_logs:
                self.wait_for("gateway.started")
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.stderr())

    def stderr(self):
        return self._stderr.read_text()

    def logs(self, event=None, **fields):
        """The entries so far that match. A line that is not JSON fails the test."""
        wanted = {"event": event, **fields} if event else fields
        return [entry for entry in _json_lines(self._stderr) if wanted.items() <= entry.items()]

    def records(self):
        return _json_lines(self._stdout)

    def wait_for(self, event, count=1, meanwhile=lambda: None, **fields):
        """The `count`th such log entry."""

        def logged():
            ended = self.process.poll() is not None
            entries = self.logs(event, **fields)[count - 1 :]
            if not entries:
                assert not ended, f"it exited with {self.process.returncode} before {event}:\n{self.stderr()}"
                meanwhile()
            return entries

        return wait_until(logged, what=f"{event} {fields}")[0]

    def greet(self, pty, source, line=b"hello=1\n", count=1):
        """Repeat a line until the source is up for the `count`th time: opening a port discards what it holds."""
        self.wait_for("source.up", count, lambda: pty.write(line), source=source)

    def send_signal(self, number):
        self.process.send_signal(number)

    def wait(self):
        return self.process.wait(timeout=PATIENCE_S)

    def stop(self, number=signal.SIGTERM):
        """Its exit code."""
        self.send_signal(number)
        return self.wait()

    def kill(self):
        self.stop(signal.SIGKILL)


def numbered(numbers):
    return b"".join(b"seq=%d\n" % number for number in numbers)


def first_deliveries(records, source):
    """A source's records in order of arrival. Delivery is at least once, and a repeat must equal the first."""
    by_id = {}
    for record in records:
        assert by_id.setdefault(record["id"], record) == record
    return [record for record in by_id.values() if record["source"] == source]


def time_of(record):
    return datetime.fromisoformat(record["time"]).timestamp()


def _json_lines(path):
    *lines, _unfinished = path.read_text().split("\n")
    try:
        return [json.loads(line) for line in lines]
    except ValueError:
        raise AssertionError("not JSON lines:\n" + "\n".join(lines)) from None
