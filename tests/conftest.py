import gc
import os
import pkgutil
import socket
from importlib import import_module

os.environ["DEEPEVAL_TELEMETRY_OPT_OUT"] = "1"
os.environ["DEEPEVAL_DISABLE_DOTENV"] = "1"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or importing it downloads a price table.

import pytest
from hypothesis import settings
from openai import OpenAI

import deepeval_multirun
from deepeval_multirun import recording
from deepeval_multirun.engine import retries, run
from tests.support.programs import ROOT
from tests.support.redis import redis_server
from tests.support.server import JudgeServer

# pytester forgets the modules that an in-process run imported, and some cannot be imported twice.
for module in pkgutil.walk_packages(deepeval_multirun.__path__, "deepeval_multirun."):
    import_module(module.name)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_INHERITED = ("MULTIRUN_", "ENABLE_MULTIRUN", "FLAKY_", "OPENAI_", "ANTHROPIC_", "PYTEST_XDIST_")

# These get the interpreter as users have it, with none of the shortcuts below.
_AS_INSTALLED = {"benchmark", "install", "local_judge", "providers"}
_SLOW_FIXTURES = {"browser", "pytester"}


def _markers(item):
    return {marker.name for marker in item.iter_markers()}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW_FIXTURES.isdisjoint(item.fixturenames):
            if _markers(item).isdisjoint({"slow", *_AS_INSTALLED}):
                item.add_marker("quick")
        elif "browser" in item.fixturenames:
            item.add_marker("browser")


def pytest_collection_finish(session):
    if not any("benchmark" in _markers(item) for item in session.items):
        gc.freeze()  # Or each full collection walks through all of DeepEval, SciPy and the SDKs.


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path, request):
    """No key, setting or limit from outside, no waiting between runs, and a folder of its own."""
    before = dict(os.environ)
    for name in before:
        if name.upper().startswith(_INHERITED):
            del os.environ[name]
    # Without cached bytecode, every child pytest would spend seconds rewriting DeepEval.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(MULTIRUN_RATE_LIMIT_DELAY="0", COLUMNS="120")
    if _markers(request.node).isdisjoint(_AS_INSTALLED):
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/support/child"), prepend=os.pathsep)
    monkeypatch.setattr(retries, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "_run", run.Run())
    yield
    monkeypatch.undo()
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def server(monkeypatch, tmp_path):
    # DeepEval builds a client for each request, and loading certificates is most of that time.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with JudgeServer() as server:
        monkeypatch.setenv("OPENAI_API_KEY", "simulated-key-0123456789")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        yield server


@pytest.fixture
def redis_url():
    with redis_server() as url:
        yield url


@pytest.fixture
def real_defaults(monkeypatch):
    """With the second between votes that users get."""
    monkeypatch.delenv("MULTIRUN_RATE_LIMIT_DELAY")


@pytest.fixture
def recorded():
    """The results that would go to the pytest summary."""
    results = []
    with recording.as_running_test(recording.RunningTest("test", results.append, lambda: False)):
        yield results


@pytest.fixture(scope="session")
def _quick_inner_runs():
    # The client imports its parts on first use. In a run that pytester forgets, that is each time.
    with OpenAI(api_key="unused") as client:
        assert client.beta.chat.completions

    # Once an xdist worker has gone, pytest-rerunfailures 16.1 reads its closed socket for ever,
    # in a thread that takes a whole core.
    database = import_module("pytest_rerunfailures").SocketDB
    receive = database._sock_recv

    def receive_until_closed(self, connection):
        if not connection.recv(1, socket.MSG_PEEK):
            raise ConnectionError
        return receive(self, connection)

    database._sock_recv = receive_until_closed


@pytest.fixture
def suite(_quick_inner_runs, pytester, monkeypatch):
    """pytester, with `tests.support` importable from the suite that it runs."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    # A run in this process would list every file of every plugin, which are all imported by now.
    monkeypatch.setattr(pytest.Config, "_mark_plugins_for_rewrite", lambda *args: None)
    # A file that is edited within a second, to the same length, would run as its old bytecode.
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    pytester.makeini("[pytest]\nasyncio_default_fixture_loop_scope = function")
    return pytester
