"""Starts `tickgate` by forking a process that has imported the gateway, which saves a third of a second each time.

Each call is still a process of its own, with its caller's arguments, folder, environment and streams. A test gets new
interpreters if it has the mark `cold_start`. It needs that to look at the start itself, at memory or at a pid, or to
compare two runs, whose sets would otherwise have the same order.
"""

import atexit
import importlib
import marshal
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

COLD_COMMAND = (sys.executable, "-m", "tickgate")
is_allowed = False  # conftest.py sets it for each test. A benchmark never forks.

_READ_AT_THE_START = re.compile("PYTHON(?!_|UNBUFFERED)|LC_ALL|LD_PRELOAD")
_PRELOADED = [
    *("cli.main", "cli.commands.run.real", "cli.commands.run.simulated", "service.gateway", "service.rules.problems"),
    *("devices.buses.i2c.sim", "devices.buses.modbus.sim", "devices.buses.serial.tty", "config.profiles"),
    *("net.http.client", "uplinks.history.uplink"),
]
_MAX_REQUEST_BYTES = 2**17
# It stands in for the forked process, and ends as that one did.
_CLIENT = """#!{python} -IS
import _signal, _socket, marshal, os, struct, sys
link = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
link.connect({address!r})
request = marshal.dumps((os.getpid(), sys.argv, os.getcwd(), dict(os.environ)))
link.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("3i", 0, 1, 2))])
if (code := int(link.recv(16))) < 0:
    if code != -_signal.SIGKILL:
        _signal.signal(-code, _signal.SIG_DFL)
    os.kill(os.getpid(), -code)
os._exit(code)
"""


def start(arguments, **options):
    """As `subprocess.Popen`."""
    environment = options.get("env") or os.environ
    if is_allowed and not any(map(_READ_AT_THE_START.match, environment)):
        return _Forked([forked_command(), *arguments], **options)
    return subprocess.Popen([*COLD_COMMAND, *arguments], **options)


class _Forked(subprocess.Popen):
    def send_signal(self, number):
        note = forked_command().with_name(str(self.pid))
        while self.poll() is None:
            with suppress(FileNotFoundError, ProcessLookupError):  # It has not begun yet, or has just ended.
                return os.kill(int(os.readlink(note)), number)  # noqa: PTH115
            time.sleep(0.01)
        return None


@cache
def forked_command():
    """A program called tickgate. Its server lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="tickgate-forks-"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address := str(folder / "socket"))
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, str(listener.fileno()), folder],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env={"PATH": os.environ["PATH"], "HOME": str(folder)},
            process_group=0,
        )
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.communicate)
    command = folder / "tickgate"
    command.write_text(_CLIENT.format(python=sys.executable, address=address))
    command.chmod(0o755)
    return command


def _reap(*_):
    """Ignoring SIGCHLD would do, but would hide the children's CPU time from `time make test`."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _next_call(listener, folder):
    """Returns in a new process for each call. That one's parent waits for it, and tells the caller how it ended."""
    signal.signal(signal.SIGCHLD, _reap)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as link:
            if os.fork():
                continue
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            request, streams, *_ = socket.recv_fds(link, _MAX_REQUEST_BYTES, 3)
            caller, *call = marshal.loads(request)
            if not (child := os.fork()):
                return streams, *call
            (note := folder / str(caller)).symlink_to(str(child))
            status = os.waitpid(child, 0)[1]
            note.unlink()
            link.send(b"%d" % os.waitstatus_to_exitcode(status))
            os._exit(0)
    _reap()
    os.killpg(0, signal.SIGKILL)  # The tests are over. The group is this server and what it has forked.
    return None


def _serve():
    from tickgate.cli.arguments import importing_the_gateway

    with importing_the_gateway():
        for name in [*(f"tickgate.{name}" for name in _PRELOADED), "tickgate_drivers.lines.driver"]:
            importlib.import_module(name)
    with socket.socket(fileno=int(sys.argv[1])) as listener:
        streams, sys.argv, folder, environment = _next_call(listener, Path(sys.argv[2]))
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    # The old objects remember whether the server's own streams could seek.
    sys.stdin, sys.stdout = (open(n, mode, closefd=False) for n, mode in enumerate("rw"))  # noqa: SIM115
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    sys.modules["tickgate.readings.record"].restart_ids(os.urandom(6).hex())
    sys.modules["tickgate.cli.main"].main(prog_name="tickgate")


if __name__ == "__main__":
    _serve()
