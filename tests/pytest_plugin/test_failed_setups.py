"""A setup that is wider than the test and failed is tried again in the next run."""

import re

import pytest

PRELUDE = """
import unittest, pytest
def attempt(name, tried=set()):
    print(f"<{name}>")
    if name not in tried:
        tried.add(name)
        raise ConnectionError("try later")
def note(name): print(f"<{name}>")
"""


@pytest.fixture
def run(suite):
    def run(source, package=""):
        suite.makepyfile(
            prelude=PRELUDE,
            conftest="",
            **{"shop/__init__": package, "shop/test_it": source},
        )
        for path in (suite.path / "shop").glob("*.py"):
            path.write_text("from prelude import *\n" + path.read_text("utf-8"), encoding="utf-8")
        result = suite.runpytest("-p", "no:deepeval", "-s", "--tb=no")
        return result, " ".join(re.findall(r"<(\w+)>", result.stdout.str()))

    return run


@pytest.mark.parametrize("scope", ["class", "module", "package", "session"])
def test_only_the_fixture_that_failed_is_set_up_again_and_all_are_torn_down(run, scope):
    result, events = run(
        f"""
        @pytest.fixture(scope="{scope}")
        def database():
            note("database"); yield; note("closed")
        @pytest.fixture(scope="{scope}")
        def login(database, request):
            request.addfinalizer(lambda: note("finalizer"))
            attempt("login"); yield; note("logout")
        @pytest.fixture(scope="{scope}")
        def cart(login):
            note("cart"); yield; note("emptied")

        class TestShop:
            @pytest.mark.llm
            def test_it(self, cart): note("run")
            def test_next(self, cart): note("next")
        """
    )
    result.assert_outcomes(passed=2)
    assert events == (
        "database login finalizer login cart run run run run next emptied logout finalizer closed"
    )


@pytest.mark.parametrize(
    ("source", "package"),
    [
        (
            """
            class TestIt:
                def setup_class(cls): attempt("up")
                def teardown_class(cls): note("down")
                @pytest.mark.llm
                def test_it(self): note("run")
            """,
            "",
        ),
        (
            """
            class TestIt(unittest.TestCase):
                @classmethod
                def setUpClass(cls): attempt("up")
                @classmethod
                def tearDownClass(cls): note("down")
                @pytest.mark.llm
                def test_it(self): note("run")
            """,
            "",
        ),
        (
            """
            def setup_module(): attempt("up")
            def teardown_module(): note("down")
            @pytest.mark.llm
            def test_it(): note("run")
            """,
            "",
        ),
        (
            "@pytest.mark.llm\ndef test_it(): note('run')",
            "def setup_module(): attempt('up')\ndef teardown_module(): note('down')",
        ),
        (
            """
            @pytest.fixture(scope="module")
            def login():
                attempt("up"); yield; note("down")
            @pytest.fixture(scope="module")
            def cart(request):
                try: request.getfixturevalue("login")
                except ConnectionError as error: raise RuntimeError("no cart") from error
            @pytest.mark.llm
            def test_it(cart): note("run")
            """,
            "",
        ),
    ],
    ids=["setup_class", "setUpClass", "setup_module", "a package's", "requested by name"],
)
def test_other_ways_to_set_up(run, source, package):
    result, events = run(source, package)
    result.assert_outcomes(passed=1)
    assert events == "up up run run run run down"


def test_unmarked_tests_keep_pytests_one_attempt(run):
    result, events = run(
        """
        @pytest.fixture(scope="module")
        def theirs(): attempt("theirs")
        @pytest.fixture(scope="module")
        def shared(): attempt("shared")

        def test_theirs(theirs): pass
        def test_shared(shared): pass
        @pytest.mark.llm
        def test_marked(shared): pass
        def test_theirs_again(theirs): pass
        """
    )
    result.assert_outcomes(passed=1, errors=3)
    assert events == "theirs shared shared"


def test_an_error_in_a_failed_fixtures_finalizer_is_reported(run):
    result, _ = run(
        """
        @pytest.fixture(scope="module")
        def login(request):
            request.addfinalizer(lambda: attempt("finalizer"))
            attempt("login")
        @pytest.mark.llm
        def test_it(login): pass
        """
    )
    result.assert_outcomes(passed=1, errors=1)
