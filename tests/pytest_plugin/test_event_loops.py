"""A real AsyncOpenAI client keeps its connection, and with it the event loop of an earlier run."""

from importlib.metadata import version

import pytest

REMEDY = '*Create it inside the test*@pytest.mark.asyncio(loop_scope="session")*'
PRELUDE = """
import asyncio, contextlib, openai, pytest

pytestmark = pytest.mark.llm
client = openai.AsyncOpenAI(max_retries=0)

async def ask(client):
    await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])

def run(work):  # asyncio.run, which DeepEval may have patched in this process to keep its loop.
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(work)
"""


@pytest.fixture
def run(suite, server, monkeypatch):
    monkeypatch.setattr(server.RequestHandlerClass, "protocol_version", "HTTP/1.1")  # Keep-alive.

    def run(source):
        suite.makepyfile(PRELUDE + source)
        return suite.runpytest("-p", "no:deepeval", "-p", "no:unraisableexception")

    return run


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ("@pytest.mark.asyncio\nasync def test_it(): await ask(client)", "failed"),
        ("def test_it(): run(ask(client))", "failed"),
        ("@pytest.fixture\ndef f(): run(ask(client))\ndef test_it(f): pass", "errors"),
    ],
    ids=["async", "asyncio.run", "in a fixture"],
)
def test_the_failure_names_the_remedy(run, source, outcome):
    result = run(source)
    result.assert_outcomes(**{outcome: 1})
    result.stdout.fnmatch_lines(["E*Event loop is closed", REMEDY])


def test_another_failure_does_not(run):
    run("def test_it(): assert False").stdout.no_fnmatch_line(REMEDY)


@pytest.mark.parametrize(
    "source",
    [
        "@pytest.mark.asyncio\nasync def test_it(): await ask(openai.AsyncOpenAI(max_retries=0))",
        pytest.param(
            "@pytest.mark.asyncio(loop_scope='session')\nasync def test_it(): await ask(client)",
            marks=pytest.mark.skipif(
                version("pytest-asyncio") < "0.24", reason="loop_scope is new in 0.24"
            ),
        ),
    ],
    ids=["a client for each run", "one loop"],
)
def test_each_remedy_works(run, server, source):
    run(source).assert_outcomes(passed=1)
    assert server.requests == 4
