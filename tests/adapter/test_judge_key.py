"""What makes a user's own judge another judge, for the cache."""

import importlib.util
import itertools
import sys
from pathlib import Path

import pytest

from deepeval_multirun.adapter.judges import Judge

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
        self.last = prompt

    def set_effort(self, effort):
        self.effort = effort
"""
MODULES = {"users_config": "NAME, SEEN = 'alpha', []", "users_helpers": "WORD = 'beta'"}
_numbers = itertools.count()


@pytest.fixture
def build(monkeypatch):
    def build(old="", new=""):
        for name, source in (MODULES | {"users_judge": SOURCE}).items():
            path = Path(f"module{next(_numbers)}.py").absolute()
            path.write_text(source.replace(old, new), encoding="utf-8")
            spec = importlib.util.spec_from_file_location(name, path)
            monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
            spec.loader.exec_module(sys.modules[name])
        return sys.modules["users_judge"].Mine()

    return build


def test_being_used_or_given_another_key_changes_nothing(build):
    used = build()
    before = Judge(used).key
    used.generate("A prompt.")
    rekeyed = build()
    rekeyed.client.api_key = "another-0123456789"
    assert Judge(used).key == Judge(rekeyed).key == before is not None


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
    ],
)
def test_so_does_a_change_of_its_settings(change, build, monkeypatch):
    judge = build()
    before = Judge(judge).key
    change(judge, monkeypatch)
    assert Judge(judge).key != before


def test_a_part_that_cannot_be_read_leaves_it_with_no_key(build):
    class Unbound:
        __slots__ = ("target",)

        def __getattr__(self, name):
            raise RuntimeError("outside a request")

    judge = build()
    judge.proxy = [Unbound()]
    assert Judge(judge).key is None


def test_a_global_that_only_shares_a_name_with_a_local_changes_nothing(build):
    assert Judge(build()).key == Judge(build("CALLS = 0", "CALLS, prompt = 0, 'In a loop.'")).key
