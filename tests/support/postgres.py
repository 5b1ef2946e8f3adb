"""A real PostgreSQL on a loopback port. A test process starts one, and each test takes a schema and a role in it."""

import atexit
import functools
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import trustme
from pg8000.native import Connection

from support.servers import free_port, require_program, wait_until

PASSWORD = "hunter2-hunter2"

_CACHE = Path(__file__).parents[2] / ".pytest_cache"
_AS_USER = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
_SETTINGS = {
    **dict.fromkeys(("fsync", "full_page_writes", "autovacuum", "jit"), "off"),
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "shared_buffers": "8MB",
    "max_connections": 20,
    "ssl": "on",
    "ssl_ca_file": "ca.pem",
    "ssl_key_file": "server.crt",
}
_LOGINS = """
host all admin 127.0.0.1/32 trust
hostssl all certified 127.0.0.1/32 cert
host all certified 127.0.0.1/32 reject
host all all 127.0.0.1/32 scram-sha-256
"""


class Server:
    def __init__(self):
        require_program("pg_ctlcluster", "postgresql")
        programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
        self.folder = Path(tempfile.mkdtemp(prefix="tickgate-postgres-"))  # Its user cannot enter pytest's folders.
        self.port, self.ca, self.ca_file = free_port(), trustme.CA(), self.folder / "ca.pem"
        _make_cluster(programs, self.folder)
        self.ca.cert_pem.write_to_path(self.ca_file)
        self.ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.folder / "server.crt")
        (self.folder / "server.crt").chmod(0o600)
        (self.folder / "pg_hba.conf").write_text(_LOGINS)
        _hand_over(self.folder)
        settings = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        command, self.log = (
            [programs / "postgres", "-D", self.folder, "-p", str(self.port), *settings],
            self.folder / "log",
        )
        with self.log.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, cwd="/", **_AS_USER)
        atexit.register(self._stop)
        wait_until(lambda: "ready to accept" in self.log.read_text() or self.process.poll(), what="PostgreSQL")
        assert self.process.poll() is None, self.log.read_text()
        self.run = self.connect().run

    def connect(self):
        return Connection("admin", "127.0.0.1", "postgres", self.port, ssl_context=False)

    def _stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)


class Schema:
    """With a role of the same name, whose tables go in it. The role may make them only if it `owns` it."""

    _numbers = itertools.count()

    def __init__(self, owns=True):
        self.server, self.name = shared_server(), f"shed{next(self._numbers)}"
        self.url = f"postgres://{self.name}@127.0.0.1:{self.server.port}/postgres"
        self.server.run(
            f"CREATE ROLE {self.name} LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA {self.name}; "
            f"GRANT {'ALL' if owns else 'USAGE'} ON SCHEMA {self.name} TO {self.name}"
        )

    def run(self, sql):
        """As the administrator."""
        return self.server.run(f"SET search_path = {self.name}; {sql}")

    def has_table(self):
        return self.run("SELECT to_regclass('readings') IS NOT NULL") == [[True]]

    def rows(self):
        """In the order of their arrival, without their empty columns."""
        query = "SELECT jsonb_strip_nulls(to_jsonb(r)) FROM readings r ORDER BY ctid"
        return [row for (row,) in self.run(f"SET timezone = UTC; {query}")] if self.has_table() else []


@functools.cache
def shared_server():
    return Server()


def _make_cluster(programs, folder):
    """initdb takes longer than all the tests, so its result is kept."""
    kept = _CACHE / f"postgres-{programs.parent.name}"
    if kept.exists():
        shutil.copytree(kept, folder, dirs_exist_ok=True)
        return
    _hand_over(folder)
    command = [programs / "initdb", "--no-sync", "--no-locale", "-E", "UTF8", "-U", "admin", "--wal-segsize=1", folder]
    subprocess.run(command, check=True, capture_output=True, cwd="/", **_AS_USER)
    with suppress(OSError):  # Another process was first.
        shutil.copytree(folder, kept.with_suffix(f".{os.getpid()}")).rename(kept)
    shutil.rmtree(kept.with_suffix(f".{os.getpid()}"), ignore_errors=True)


def _hand_over(folder):
    if _AS_USER:  # PostgreSQL will not run as root.
        subprocess.run(["chown", "-R", "postgres:", folder], check=True)
