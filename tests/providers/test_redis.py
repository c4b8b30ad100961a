"""Real Redis servers, alone and as a cluster, behind `redis_url` and behind `cache`."""

import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest
import redis

from deepeval_multirun import ConfigError, MultiRunEvaluator
from deepeval_multirun.engine import redis_client
from deepeval_multirun.engine.redis_client import RedisRateLimiter
from tests.support.judges import case, cases, geval
from tests.support.programs import program

pytestmark = pytest.mark.providers

HOST = "127.0.0.1"


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def redis_server(*options):
    port = free_port()
    command = [program("redis-server"), "--port", port, "--bind", HOST, "--save", "", *options]
    with subprocess.Popen(map(str, command), stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            assert any("Ready to accept" in line for line in process.stdout)
            yield redis.Redis(HOST, port)
        finally:
            process.kill()


def url_of(node, database=""):
    return f"redis://{HOST}:{node.connection_pool.connection_kwargs['port']}{database}"


@pytest.fixture
def cluster():
    """Two nodes, with half of the slots each."""
    with ExitStack() as running:
        nodes = []
        for first_slot in (0, 8192):
            bus = free_port()
            options = ["--cluster-port", bus, "--cluster-config-file", f"{bus}.conf"]
            node = running.enter_context(redis_server("--cluster-enabled", "yes", *options))
            node.execute_command("CLUSTER", "ADDSLOTSRANGE", first_slot, first_slot + 8191)
            nodes.append(node)
        nodes[0].execute_command("CLUSTER", "MEET", HOST, url_of(node).rpartition(":")[2], bus)
        while any(each.execute_command("CLUSTER INFO")["cluster_state"] != "ok" for each in nodes):
            time.sleep(0.05)
        yield nodes


def test_a_cluster_shares_the_pace_and_the_cache_through_any_node(cluster, server):
    one, other = map(url_of, cluster)
    for url in (one, other):
        evaluator = MultiRunEvaluator(4, redis_url=url, cache=url, max_rpm=60_000)
        assert all(result.final_pass for result in evaluator.evaluate(cases(4), [geval()]))
        assert server.requests == 16
    assert all(node.dbsize() for node in cluster)
    RedisRateLimiter(one).pause(1000)
    assert RedisRateLimiter(other).take_turn(0) > 100
    with pytest.raises(ConfigError, match=r"not allowed in cluster mode.*redis_url"):
        MultiRunEvaluator(redis_url=url_of(cluster[0], "/1"))


@pytest.mark.parametrize("setting", ["redis_url", "cache"])
def test_a_short_stall_is_retried(setting, server, monkeypatch):
    monkeypatch.setattr(redis_client, "_TIMEOUT_SECONDS", 0.3)
    with redis_server() as node:
        evaluator, metric = MultiRunEvaluator(**{setting: url_of(node)}), geval()
        node.client_pause(1200)
        assert evaluator.evaluate_test_case(case(), [metric]).final_pass
        assert node.info("stats")["total_connections_received"] > 2


def test_an_account_that_is_denied_info_still_works():
    with redis_server("--user", "default", "on", "nopass", "~*", "+@all", "-info") as node:
        assert RedisRateLimiter(url_of(node)).take_turn(1) == 0
