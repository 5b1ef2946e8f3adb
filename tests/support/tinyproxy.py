"""A real Tinyproxy on a loopback port."""

import subprocess
from contextlib import contextmanager

from support.servers import free_port, require_program, wait_until


@contextmanager
def tinyproxy(folder, *settings):
    """Gives its host and port. `settings` are lines of its configuration, and it logs to `proxy.log` in `folder`."""
    port, config, log = free_port(), folder / "proxy.conf", folder / "proxy.log"
    config.write_text("\n".join([f"Port {port}", "Listen 127.0.0.1", "LogLevel Info", *settings, ""]))
    command = [require_program("tinyproxy", "tinyproxy-bin"), "-d", "-c", config]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            wait_until(lambda: "Accepting connections" in log.read_text() or process.poll(), what="Tinyproxy")
            assert process.poll() is None, log.read_text()
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()
