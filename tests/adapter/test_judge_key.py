"""Which changes to a user's own judge give it a new key in the cache, and which do not."""

import contextvars
import functools
import importlib.util
import io
import itertools
import sqlite3
import string
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import jinja2
import numpy
import pytest
import requests
from deepeval.metrics import GEval
from deepeval.models import AnthropicModel, DeepEvalBaseLLM

from deepeval_multirun import MultiRunEvaluator
from deepeval_multirun.adapter.judges import Judge
from tests.support.judges import NamedJudge, Params, SimulatedJudge, SyncOnlyMetric, case

SOURCE = """
import functools
import os
import threading
import users_config
from users_config import SEEN
from deepeval.models import DeepEvalBaseLLM
from openai import OpenAI

MODEL = "small"
PREFACE = "Be strict."
CALLS = 0
LIMITS = {"words": 40}

@functools.lru_cache
def tone():
    return "calm"

class Gateway:
    def send(self):
        return "first route"

class Usage:
    def __init__(self):
        self.tokens = 0

    def record(self, tokens):
        self.tokens += tokens

def shorten(prompt):
    return prompt[:100]

class Options:
    def __init__(self):
        self.top_p = 0.9

class Mine(DeepEvalBaseLLM):
    effort = "low"

    def __init__(self, temperature=0.0, api_key="key-0123456789"):
        self.temperature, self.options, self.extra = temperature, Options(), {"max_tokens": 5}
        self.client = OpenAI(api_key=api_key, base_url="http://127.0.0.1:1")
        self.lock, self.calls, self.log, self.usage = threading.Lock(), 0, [], {"tokens": 0}
        self.meter, self.messages, self.kwargs = Usage(), ["opening"], {"n": 1}
        self.system, self.secretary_prompt, self.stop_token = "Judge.", "Take notes.", "END"
        self.table = bytes(10_000)

    def load_model(self):
        return self.client

    def get_model_name(self):
        return "mine"

    def generate(self, prompt, **kwargs):
        from users_helpers import WORD

        global CALLS
        CALLS += 1
        self.temperature = self.temperature or 0.0
        self.client.chat.completions
        self.note(prompt)
        self.meter.record(1)
        request = Options()
        request.system = self.system
        SEEN.append(prompt)
        kwargs.pop("schema", None)
        messages = [*self.messages, LIMITS, tone(), Gateway().send(), users_config.NAME, WORD]
        messages.append(prompt)
        return MODEL + PREFACE + shorten(prompt) + os.environ.get("JUDGE_MODEL", "")

    async def a_generate(self, prompt):
        return self.generate(prompt)

    def note(self, prompt):
        self.calls += 1
        self.log.append(prompt)
        self.usage["tokens"] += len(prompt)

    def set_effort(self, effort):
        self.effort = effort
"""
MODULES = {"users_config": "NAME, SEEN = 'alpha', []", "users_helpers": "WORD = 'beta'"}
_numbers = itertools.count()


@pytest.fixture
def build(monkeypatch):
    def build(old="", new=""):
        """Loads the user's judge from new files, with `old` replaced by `new` in their source."""
        (folder := Path(f"my-packages/{next(_numbers)}").absolute()).mkdir(parents=True)
        for name, source in (MODULES | {"users_judge": SOURCE}).items():
            path = folder / f"{name}.py"
            path.write_text(source.replace(old, new), encoding="utf-8")
            spec = importlib.util.spec_from_file_location(name, path)
            monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
            spec.loader.exec_module(sys.modules[name])
        return sys.modules["users_judge"].Mine()

    return build


def test_being_used_or_given_another_api_key_leaves_it_the_same_judge(build):
    used = build()
    before = Judge(used).key
    with Judge(used).identity.in_use():
        used.generate("A prompt.")
    assert Judge(used).key == Judge(type(used)()).key == before is not None
    rekeyed = build()
    rekeyed.client.api_key = "another-0123456789"
    assert Judge(rekeyed).key == before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("MODEL + PREFACE", "PREFACE + MODEL"),
        ('"small"', '"large"'),
        ("Be strict.", "Be kind."),
        ("[:100]", "[:200]"),
        ("0.9", "0.5"),
        ('"low"', '"high"'),
        ("40", "50"),
        ("calm", "curt"),
        ("first route", "second route"),
        ("opening", "greeting"),
        ('"n": 1', '"n": 2'),
        ("alpha", "gamma"),
        ("beta", "gamma"),
    ],
)
def test_an_edit_of_its_code_or_of_what_that_reads_makes_another_judge(old, new, build):
    assert Judge(build()).key != Judge(build(old, new)).key


@pytest.mark.parametrize(
    "change",
    [
        lambda judge, _: setattr(judge, "temperature", 1.0),
        lambda judge, _: judge.set_effort("high"),
        lambda judge, _: judge.extra.update(max_tokens=9),
        lambda judge, _: setattr(judge.options, "top_p", 0.1),
        lambda judge, _: setattr(judge.client, "base_url", "http://127.0.0.1:2"),
        lambda _, monkeypatch: monkeypatch.setenv("JUDGE_MODEL", "other"),
        lambda judge, _: setattr(judge, "system", "Be kind."),
        lambda judge, _: setattr(judge, "secretary_prompt", "Be kind."),
        lambda judge, _: setattr(judge, "stop_token", "STOP"),
        lambda judge, _: setattr(judge, "table", bytes(5_000) + b"x" + bytes(4_999)),
        lambda judge, _: judge.kwargs.update(n=2),
        lambda judge, _: setattr(judge, "client", judge.client.copy(default_headers={"to": "b"})),
        lambda *_: setattr(sys.modules["users_judge"], "PREFACE", "Be kind."),
        lambda *_: setattr(sys.modules["users_config"], "NAME", "gamma"),
        lambda *_: setattr(sys.modules["users_helpers"], "WORD", "gamma"),
    ],
)
@pytest.mark.parametrize("used", [False, True])
def test_a_change_of_its_settings_makes_another_judge(change, used, build, monkeypatch):
    judge = build()
    before = Judge(judge).key
    with Judge(judge).identity.in_use():
        if used:
            judge.generate("A prompt.")
    change(judge, monkeypatch)
    assert Judge(judge).key != before


@pytest.mark.parametrize(
    "change",
    [
        lambda judge: setattr(judge, "system", "The fallback."),
        lambda judge: setattr(judge, "fallen_back", True),
        lambda judge: setattr(judge, "calls", -1),
        lambda judge: delattr(judge, "stop_token"),
        lambda judge: judge.messages.pop(),
        lambda judge: judge.messages.insert(0, "Be kind."),
        lambda judge: judge.kwargs.update(model="cheap"),
        lambda judge: judge.kwargs.update(n=True),
        lambda _: setattr(sys.modules["users_judge"], "MODEL", "cheap"),
    ],
)
def test_during_our_calls_only_a_growing_count_or_list_leaves_it_the_same(change, build):
    judge = build()
    before = Judge(judge)
    with before.identity.in_use():
        judge.generate("A prompt.")
        assert before.identity.detect_change() is None
        change(judge)
        assert before.identity.detect_change()
    assert Judge(judge).key != before.key


def test_a_part_that_cannot_be_read_leaves_it_with_no_key(build):
    class Unbound:
        __slots__ = ("target",)

        def __getattr__(self, name):
            raise RuntimeError("outside a request")

    judge = build()
    judge.proxy = [Unbound()]
    assert Judge(judge).key is None


def test_a_module_that_is_not_loaded_counts_by_its_text_and_is_not_imported(build, monkeypatch):
    keys = set()
    for folder, word in (("a", "strict"), ("b", "strict"), ("c", "kind")):
        (package := Path(f"{folder}-packages/lazy").absolute()).mkdir(parents=True)
        (package / "__init__.py").write_text("raise SystemExit", encoding="utf-8")
        (package / "prompts.py").write_text("from . import words", encoding="utf-8")
        (package / "words.py").write_text(f"WORD = {word!r}", encoding="utf-8")
        monkeypatch.syspath_prepend(package.parent)
        keys.add(Judge(build("from users_helpers import", "from lazy.prompts import")).key)
    assert len(keys - {None}) == 2
    assert "lazy" not in sys.modules


def test_with_a_cache_key_nothing_else_counts(build):
    def key(word, *edit):
        judge = build(*edit)
        judge.cache_key, judge.connection = word, sqlite3.connect(":memory:")
        with closing(judge.connection):
            return Judge(judge).key

    assert key("rubric 3") == key("rubric 3", "Be strict.", "Be kind.") != key("rubric 4")
    assert key("rubric 3") != key("rubric 3", 'return "mine"', 'return "yours"')
    assert key(None) is None


class Holding(SimulatedJudge):
    def __init__(self, **held):
        vars(self).update(held)


def with_system(system):
    @functools.wraps(case)
    def ask(prompt):
        return system + prompt

    return ask


class Prefixing:
    def __init__(self, system):
        functools.update_wrapper(self, case)
        self.system = system

    def __call__(self, prompt):
        return self.system + prompt


def in_context(rubric):
    variable = contextvars.ContextVar("rubric")
    variable.set(rubric)
    return variable


@pytest.mark.parametrize(
    "hold",
    [
        lambda word: {"ask": with_system(word)},
        lambda word: {"ask": functools.update_wrapper(functools.partial(case, name=word), case)},
        lambda word: {"ask": Prefixing(word)},
        lambda word: {"ask": functools.cache(Prefixing(word))},
        lambda word: {"rubric": in_context(word)},
        lambda word: {"ask": word.format},
        lambda word: {"prompt": string.Template(word), "session": requests.Session()},
        lambda word: {"cache_key": ("rubric", word)},
        lambda word: {"inner": AnthropicModel("claude-sonnet-4-5", "k", max_tokens=len(word))},
    ],
)
def test_what_it_holds_counts_however_it_is_wrapped(hold):
    strict, again, kind = (Judge(Holding(**hold(w))).key for w in ("strict", "strict", "kind"))
    assert None is not strict == again != kind


def test_a_judge_whose_class_was_made_by_calling_type_is_known_by_its_data_and_code():
    def key(temperature=0, system="strict"):
        methods = {
            "load_model": lambda self: None,
            "get_model_name": lambda self: "made",
            "generate": lambda self, prompt: system + prompt,
            "a_generate": None,
        }
        judge = type("Made", (DeepEvalBaseLLM,), methods)()
        judge.temperature = temperature
        return Judge(judge).key

    assert key() == key() is not None
    assert len({key(), key(temperature=1), key(system="kind")}) == 3


def test_an_environment_variable_counts_also_where_an_attribute_names_it(monkeypatch):
    before = Judge(Holding(variable="RUBRIC")).key
    monkeypatch.setenv("RUBRIC", "strict")
    assert Judge(Holding(variable="RUBRIC")).key != before


def test_an_unreadable_or_huge_value_or_a_callable_cache_key_leaves_it_with_no_key():
    weights = [bytes([number]) * 10**6 for number in range(60)]
    for held in ({"prompt": jinja2.Template("Be kind.")}, {"cache_key": str}, {"model": weights}):
        assert Judge(Holding(**held)).key is None


class Showing(SyncOnlyMetric):
    def __init__(self, judge, value):
        self.threshold, self.judge, self.value = 0.5, judge, value

    def measure(self, test_case):
        self.score, self.success = float(self.judge.generate(self.value())), True


class Counting(SimulatedJudge):
    def generate(self, prompt):
        self.calls += 1
        return "1"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda each: each,
        lambda each: each.tobytes(),
        lambda each: io.BytesIO(each.tobytes()),
        lambda each: [SimpleNamespace(part=SimpleNamespace(pixels=each))],
    ],
)
def test_a_large_value_in_a_request_counts_by_its_content(wrap):
    judge, evaluator = Counting(), MultiRunEvaluator(1, cache="cache")
    for middle in (0, 0, 1):
        pixels = numpy.array([0] * 5_000 + [middle] + [0] * 5_000)
        evaluator.evaluate_test_case(case(), [Showing(judge, functools.partial(wrap, pixels))])
    assert judge.calls == 2


def test_a_request_whose_content_cannot_be_read_is_asked_afresh_with_a_note():
    judge, evaluator = Counting(), MultiRunEvaluator(1, cache="cache")
    for _ in range(2):
        result = evaluator.evaluate_test_case(case(), [Showing(judge, lambda: (c for c in "ab"))])
    assert judge.calls == 2
    assert "a generator cannot be read in a request" in result.record.notes[0]


def test_a_run_that_pays_for_unchanged_outputs_says_why():
    def notes(output="An answer.", steps="Look.", temperature=0, **settings):
        metric = GEval(
            name="Right",
            evaluation_steps=[steps],
            evaluation_params=[Params.ACTUAL_OUTPUT],
            model=NamedJudge("mine", temperature=temperature),
        )
        evaluator = MultiRunEvaluator(cache="cache", **settings)
        return "".join(evaluator.evaluate([case(actual_output=output)], [metric])[0].record.notes)

    assert notes() == notes() == notes("Another.") == ""
    assert "judge mine has changed (self.temperature)" in notes(temperature=1)
    assert "criteria or options have changed" in notes(temperature=1, steps="Look again.")
    assert "cache_days=0" in notes(cache_days=0)
