"""What each release made public keeps working. `interface()` of a release is kept as a sample."""

import inspect
import json
from importlib import import_module

import pytest
from typer.main import get_command

import deepeval_multirun
from deepeval_multirun import ConfigError, MultiRunEvaluator, should_use_multirun_evaluation
from deepeval_multirun.cli import app
from tests.support.programs import ROOT

RELEASES = {
    sample.stem.removeprefix("interface-"): json.loads(sample.read_text("utf-8"))
    for sample in sorted((ROOT / "tests/samples").glob("interface-*.json"))
}


def in_each_release(part):
    return [(version, name) for version, release in RELEASES.items() for name in release[part]]


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in found]


def described(thing):
    if not inspect.isclass(thing):
        return {"": parameters(thing)}
    members = {name: getattr(thing, name) for name in vars(thing) if not name.startswith("_")}
    own = {name: parameters(v) if inspect.isroutine(v) else [] for name, v in members.items()}
    return own | ({"": parameters(thing)} if "__init__" in vars(thing) else {})


def commands():
    group = get_command(app)
    return {
        name: {p.name: [p.opts, repr(p.default)] for p in group.get_command(None, name).params}
        for name in group.list_commands(None)
    }


def interface():
    public = {name: getattr(deepeval_multirun, name) for name in deepeval_multirun.__all__}
    return {
        "names": {
            name: {
                "module": thing.__module__,
                "bases": [cls.__name__ for cls in getattr(thing, "__mro__", [])],
                "signatures": described(thing),
            }
            for name, thing in public.items()
        },
        "commands": commands(),
    }


@pytest.mark.parametrize(("version", "name"), in_each_release("names"))
def test_a_name_keeps_its_module_its_bases_and_its_arguments(version, name):
    released, thing = RELEASES[version]["names"][name], getattr(deepeval_multirun, name)
    assert name in deepeval_multirun.__all__
    assert getattr(import_module(released["module"]), name) is thing
    assert set(released["bases"]) <= {cls.__name__ for cls in getattr(thing, "__mro__", [])}
    for member, before in released["signatures"].items():
        now = described(thing)[member]
        by_position = [each for each in before if each[1] == "POSITIONAL_OR_KEYWORD"]
        assert now[: len(by_position)] == by_position
        assert [each for each in before if each not in now] == []
        assert [each for each in now if each not in before and each[2] is None] == []


@pytest.mark.parametrize(("version", "name"), in_each_release("commands"))
def test_a_command_keeps_its_options(version, name):
    released, now = RELEASES[version]["commands"][name], commands()[name]
    assert {each: now[each] for each in released} == released


def test_the_pytest_options_and_their_ini_twins(pytester):
    listed = (
        pytester.runpytest("--help", "-p", "no:deepeval").stdout.str().replace("=", " ").split()
    )
    assert [each for _, each in in_each_release("pytest") if each not in listed] == []


@pytest.mark.parametrize(("version", "variable"), in_each_release("variables"))
def test_a_variable_is_still_read(version, variable, monkeypatch):
    # Any word could be the name of a file or of a model.
    refused = {"MULTIRUN_CACHE": "yes", "MULTIRUN_JUDGES": ",", "MULTIRUN_LABELS": "."}
    monkeypatch.setenv(variable, refused.get(variable, "nonsense"))
    with pytest.raises(ConfigError, match=variable):
        should_use_multirun_evaluation(), MultiRunEvaluator()
