"""Pins the text of the frozen description for each kind of value.

Users' baselines, results and labels hold fingerprints of these texts. If a test here fails, mend
the code: a new expected text would cut those files off from their cases.
"""

import functools
import importlib.util
import json
import sys
from collections import OrderedDict, deque
from datetime import date
from decimal import Decimal
from enum import Enum
from types import MappingProxyType, SimpleNamespace

import pytest
from deepeval.dataset import Golden
from deepeval.metrics import GEval
from deepeval.metrics.g_eval import Rubric
from deepeval.test_case import MLLMImage, ToolCall
from pydantic import BaseModel, SecretStr

from deepeval_multirun import multirun
from deepeval_multirun.adapter.cases import blank_record, golden_record
from deepeval_multirun.adapter.frozen_description import frozen_text
from deepeval_multirun.adapter.metrics import UsersMetric
from deepeval_multirun.core.secrets import SECRET_OPTION
from tests.support.judges import Params, SimulatedJudge, case

# DeepEval 3 forgets a picture that nothing refers to.
PICTURE = MLLMImage(url="https://example.com/a.png")

# The text of a function holds its source, so the user's code is kept where no formatter reaches it.
USERS_CODE = """
import functools
import json
import users_settings
from deepeval.metrics import BaseMetric
from deepeval.models import DeepEvalBaseLLM

LIMIT = 3
LOG = []

def plain(a, b=1, *, c=2): return a
def reads_globals(): return LIMIT, json, users_settings.USED, plain
def logs(): LOG.append(1)
def enclosing(word): return lambda: word
@functools.lru_cache
def cached(): pass

class Base:
    tone = "calm"
    def ask(self): pass

class Rule(Base):
    def __init__(self): self.shown, self._private = 1, 2
    @property
    def size(self): pass
    @staticmethod
    def make(): pass

class Slotted:
    __slots__ = ("shown", "_private")

class Judge(DeepEvalBaseLLM):
    def __init__(self): self.calls = 7
    def get_model_name(self): return "house"
    load_model = generate = a_generate = None

class Metric(BaseMetric):
    needs_judge = False
"""
USERS_SETTINGS = "USED, UNUSED = 'used', 'unused'"
INSTALLED_CODE = """
class Options:
    def __init__(self, **attributes): vars(self).update(attributes)

class Client:
    base_url = property(lambda self: "http://127.0.0.1:1")
"""


@pytest.fixture
def code(monkeypatch, tmp_path):
    """Gives the members of the user's module and of an installed one, as attributes."""
    members = {}
    for file, source in (
        ("users_settings.py", USERS_SETTINGS),
        ("users_code.py", USERS_CODE),
        ("site-packages/installed_code.py", INSTALLED_CODE),
    ):
        path = tmp_path / file
        path.parent.mkdir(exist_ok=True)
        path.write_text(source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
        members |= vars(module)
    return SimpleNamespace(**members)


class Colour(Enum):
    RED = "red"


class Reply(BaseModel):
    text: str


class Unreadable(dict):
    def items(self):
        raise RuntimeError("outside a request")


def holding(value, **attributes):
    for name, attribute in attributes.items():
        setattr(value, name, attribute)
    return value


def list_in_itself():
    items = [1]
    items.append(items)
    return items


def nested(wrap, levels, innermost):
    return functools.reduce(lambda inner, _: wrap(inner), range(levels), innermost)


def without_source():
    namespace = {"__name__": "users_code"}
    exec(compile("def typed_in(): pass", "<no file>", "exec"), namespace)
    return namespace["typed_in"]


def measured_metric(code):
    metric = holding(code.Metric(), threshold=0.5, score=1, reason="Good.", evaluation_cost=2)
    return holding(metric, task="Generated.", _is_task_provided=False)


# Each kind of value: a function that makes one, and the JSON data that its text must hold.
KINDS = {
    "scalars": (
        lambda _: [None, True, 1, 1.5, "text", float("inf")],
        [None, True, 1, 1.5, "text", float("inf")],
    ),
    "an enum": (lambda _: Colour.RED, "red"),
    "bytes": (lambda _: b"ab", "b'ab'"),
    "a picture": (
        lambda _: f"See {PICTURE}",
        "See [DEEPEVAL:IMAGE:494a30704d4f32ac0b81739d18a66d36]",
    ),
    "sequences": (lambda _: [(1, 2), deque([3])], [[1, 2], [3]]),
    "sets": (lambda _: [{"b", "a"}, frozenset([10, 9, (1,)])], [["a", "b"], ["10", "9", "[1]"]]),
    "mappings": (
        lambda _: [OrderedDict(b=1, a=2), MappingProxyType({"c": 3})],
        [{"a": 2, "b": 1}, {"c": 3}],
    ),
    "keys that are not text": (
        lambda _: {1: 1, (2, None): 2, Colour.RED: 3},
        {'"red"': 3, "1": 1, "[2, null]": 2},
    ),
    "one list twice": (lambda _: [[1]] * 2, [[1], [1]]),
    "a list in itself": (lambda _: list_in_itself(), [1, ["as before", 0]]),
    "one object twice": (
        lambda code: [code.Options(a=1)] * 2,
        [["Options", {"a": 1}], ["as before", 1]],
    ),
    "a secret, a module and an iterator": (
        lambda _: [SecretStr("k"), json, iter([1])],
        [None, None, None],
    ),
    "an unreadable value": (lambda _: [Unreadable(a=1)], [None]),
    "a schema": (lambda _: Reply, "26310d15856044d677b93e89ea4b215b"),
    "a repr with an address": (lambda _: object(), None),
    "an installed class": (lambda code: code.Options, "<class 'installed_code.Options'>"),
    "an installed function": (lambda _: json.dumps, "dumps"),
    "a built-in function": (lambda _: len, "<built-in function len>"),
    "an installed object": (
        lambda code: code.Options(shown=1, _private=2, empty=None),
        ["Options", {"shown": 1}],
    ),
    "a client": (lambda code: code.Client(), ["Client", {"base_url": "http://127.0.0.1:1"}]),
    "installed objects, one inside the other": (
        lambda code: nested(lambda inner: code.Options(n=1, inner=inner), 5, None),
        ["Options", {"inner": ["Options", {"inner": ["Options", {"n": 1}], "n": 1}], "n": 1}],
    ),
    "the standard library's objects": (
        lambda _: SimpleNamespace(n=1, inner=SimpleNamespace(n=2)),
        ["SimpleNamespace", {"n": 1}],
    ),
    "DeepEval's objects": (
        lambda _: SimpleNamespace(rubric=Rubric(score_range=(0, 5), expected_outcome="Poor.")),
        [
            "SimpleNamespace",
            {"rubric": ["Rubric", {"expected_outcome": "Poor.", "score_range": [0, 5]}]},
        ],
    ),
    "a function": (
        lambda code: code.plain,
        ["def plain(a, b=1, *, c=2): return a\n", [1], {"c": 2}, {}],
    ),
    "a function's globals": (
        lambda code: code.reads_globals,
        [
            "def reads_globals(): return LIMIT, json, users_settings.USED, plain\n",
            None,
            None,
            {
                "LIMIT": 3,
                "plain": ["def plain(a, b=1, *, c=2): return a\n", [1], {"c": 2}, {}],
                "users_settings": {"USED": "used"},
            },
        ],
    ),
    "a closure": (
        lambda code: code.enclosing("word"),
        ["def enclosing(word): return lambda: word\n", None, None, {"word": "word"}],
    ),
    "a decorated function": (
        lambda code: code.cached,
        ["@functools.lru_cache\ndef cached(): pass\n", None, None, {}],
    ),
    "a function without source": (lambda _: without_source(), "typed_in"),
    "a partial": (
        lambda _: functools.partial(json.dumps, 1, indent=2),
        ["dumps", [1], {"indent": 2}],
    ),
    "a bound method": (
        lambda code: code.Base().ask,
        [
            ["    def ask(self): pass\n", None, None, {}],
            ["Base", {"ask()": ["    def ask(self): pass\n", None, None, {}], "tone": "calm"}, {}],
        ],
    ),
    "a class": (
        lambda code: code.Base,
        ["Base", {"ask()": ["    def ask(self): pass\n", None, None, {}], "tone": "calm"}, {}],
    ),
    "an object": (
        lambda code: code.Rule(),
        [
            "Rule",
            {"ask()": ["    def ask(self): pass\n", None, None, {}], "tone": "calm"},
            {
                "__init__()": [
                    "    def __init__(self): self.shown, self._private = 1, 2\n",
                    None,
                    None,
                    {},
                ],
                "make()": ["    @staticmethod\n    def make(): pass\n", None, None, {}],
                "size()": ["    @property\n    def size(self): pass\n", None, None, {}],
            },
            {"_private": 2, "shown": 1},
        ],
    ),
    "slots": (
        lambda code: holding(code.Slotted(), shown=1, _private=2),
        ["Slotted", {}, {"shown": 1}],
    ),
    "a judge": (lambda code: code.Judge(), ["Judge", "house"]),
    "a metric that has been measured": (
        lambda code: measured_metric(code),
        ["Metric", {"needs_judge": False}, {"_is_task_provided": False, "threshold": 0.5}],
    ),
    "values with a repr": (
        lambda _: [date(2026, 1, 2), Decimal("1.10"), range(2)],
        ["datetime.date(2026, 1, 2)", "Decimal('1.10')", "range(0, 2)"],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_text_of_each_kind_of_value(kind, code):
    make, expected = KINDS[kind]
    assert frozen_text(make(code)) == json.dumps(expected, sort_keys=True)


def test_the_text_is_ascii_json_with_sorted_keys():
    assert frozen_text({"b": ["é", 1.0], "a": None}) == '{"a": null, "b": ["\\u00e9", 1.0]}'


def test_what_is_nested_too_deeply_is_null():
    assert frozen_text(nested(lambda inner: [inner], 70, 1)) == "[" * 61 + "null" + "]" * 61


def test_hidden_names_are_left_out_at_any_depth(code):
    value = {"api_key": "k", "inner": code.Options(password="p", size=1)}
    assert frozen_text(value, SECRET_OPTION) == '{"inner": ["Options", {"size": 1}]}'


def test_a_function_keeps_its_text_when_it_adds_to_a_global(code):
    before = frozen_text(code.logs)
    code.logs()
    assert frozen_text(code.logs) == before


def test_a_wrapped_metric_has_the_text_of_the_plain_one(code):
    metric = measured_metric(code)
    assert frozen_text(multirun(metric)) == frozen_text(metric)


def test_the_fingerprint_of_a_metrics_options(code):
    class Custom(code.Metric):
        def __init__(self, rule, words, api_key, threshold, model):
            vars(self).update(rule=rule, words=words, api_key=api_key)
            vars(self).update(threshold=threshold, model=model)

    metric = Custom(code.plain, {"b", "a"}, "k", 0.5, code.Judge())
    assert UsersMetric(metric).setup == "c98da06c37db"


def test_steps_that_the_judge_wrote_are_in_no_fingerprint():
    metric = GEval("Right", [Params.INPUT], criteria="Is it right?", model=SimulatedJudge())
    before = UsersMetric(metric).setup
    metric.measure(case())
    assert metric.evaluation_steps
    assert UsersMetric(metric).setup == before


def test_a_golden_and_its_case_have_the_same_fingerprint_of_their_context():
    fields = {"context": ["a"], "expected_output": "b", "expected_tools": [ToolCall(name="c")]}
    assert blank_record("id", case(**fields), str).variant == "c8b7c8ec7361"
    assert golden_record("id", Golden(input="?", **fields), str).variant == "c8b7c8ec7361"
