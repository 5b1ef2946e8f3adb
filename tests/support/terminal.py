"""A command on a terminal of 80 by 24, as a terminal emulator shows it."""

import os
import select
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress

import pyte

from support.servers import wait_until


class Terminal:
    def __init__(self, descriptor, process):
        self.process, self.output = process, b""
        self._descriptor, self._screen = descriptor, pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self._screen)

    def text(self):
        with suppress(OSError):  # The command has ended.
            while select.select([self._descriptor], [], [], 0.02)[0]:
                self._stream.feed(data := os.read(self._descriptor, 65536))
                self.output += data
        return "\n".join(line.rstrip() for line in self._screen.display)

    def wait_for(self, *words):
        wait_until(lambda: all(word in self.text() for word in words), 40, what=words)
        return self.text()


@contextmanager
def on_terminal(*arguments, **options):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [sys.executable, "-m", "tickgate", *map(str, arguments)]
    env = {"PATH": os.environ["PATH"], **options.pop("env", {})}
    with subprocess.Popen(command, **{"stdout": theirs, "stderr": theirs, "env": env, **options}) as process:
        os.close(theirs)
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)
