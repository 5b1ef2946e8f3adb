"""A real Redis on a loopback port."""

import subprocess

import redis

from support.servers import free_port, require_program, wait_until


class RedisServer:
    def __init__(self, folder, password=""):
        self._program, self._folder, self._password = require_program("redis-server"), folder, password
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, password=password or None, retry=None)

    def __enter__(self):
        settings = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", "", "--requirepass", self._password]
        self._process = subprocess.Popen([self._program, *settings], cwd=self._folder, stdout=subprocess.DEVNULL)
        wait_until(self._answers, what="Redis")
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False
