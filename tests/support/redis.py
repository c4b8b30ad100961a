"""A real Redis on loopback."""

import socket
import subprocess
from contextlib import contextmanager

from tests.support.programs import program

PASSWORD = "hunter2-of-redis"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def redis_server(*options):
    port = free_port()
    own = ["--port", str(port), "--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]
    command = [program("redis-server"), *own, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as redis:
        try:
            assert any("Ready to accept" in line for line in redis.stdout)
            yield f"redis://:{PASSWORD}@127.0.0.1:{port}/0"
        finally:
            redis.terminate()
