"""Baselines and results files: every version opens whole, and damage gives a clear error."""

import gc
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepeval_multirun import (
    ConfigError,
    MultiRunWarning,
    ResultsAnalyzer,
    check_regression,
    load_results,
    run_case_budgeted,
    save_baseline,
    save_results,
)
from deepeval_multirun.engine.run import new_origin
from deepeval_multirun.gate import compare
from deepeval_multirun.records import Record
from deepeval_multirun.reports.html import render_html
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.storage import baseline, results_file
from deepeval_multirun.storage.baseline import read_baseline, update_baseline, write_baseline
from deepeval_multirun.storage.entry import BaselineEntry
from deepeval_multirun.storage.results_file import from_line, read_results, to_line
from deepeval_multirun.storage.results_writer import ResultsWriter
from tests.support.programs import ROOT
from tests.support.records import counted, voted

BASELINE_V1, RESULTS_V1 = (
    ROOT / "tests/samples/baseline-v1.json",
    ROOT / "tests/samples/results-v1.jsonl",
)
BASELINE_V2, RESULTS_V2 = (
    ROOT / "tests/samples/baseline-v2.json",
    ROOT / "tests/samples/results-v2.jsonl",
)
BASELINE_V3, RESULTS_V3 = (
    ROOT / "tests/samples/baseline-v3.json",
    ROOT / "tests/samples/results-v3.jsonl",
)
BASELINE_V4, RESULTS_V4 = (
    ROOT / "tests/samples/baseline-v4.json",
    ROOT / "tests/samples/results-v4.jsonl",
)
FILE = Path("file")
READERS = {
    BASELINE_V1: read_baseline,
    RESULTS_V1: load_results,
    BASELINE_V2: read_baseline,
    RESULTS_V2: load_results,
    BASELINE_V3: read_baseline,
    RESULTS_V3: load_results,
    BASELINE_V4: read_baseline,
    RESULTS_V4: load_results,
}


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return all(holds(*pair) for pair in zip(new, old, strict=True))
    return new == old


def test_the_samples_of_version_1_open_whole():
    results = load_results(RESULTS_V1)
    assert {result.record.kind for result in results} == {"votes", "reruns", "rate"}
    rules = {series.rule.name for result in results for series in result.record.series}
    assert rules == {"fixed", "early", "adaptive", "wilson", "sequential"}
    assert ResultsAnalyzer.calculate_overall_stats(results)["total_cases"] == len(results)
    save_results(results, FILE)
    assert [each.record for each in load_results(FILE)] == [each.record for each in results]
    _started, *saved, _finished = FILE.read_text("utf-8").splitlines()
    for old, new in zip(RESULTS_V1.read_text("utf-8").splitlines(), saved, strict=True):
        assert holds(json.loads(new), json.loads(old) | {"version": 4})
    with pytest.warns(MultiRunWarning) as warned:
        assert check_regression(results, BASELINE_V1) == []
    assert "as in version 1" in str(warned[0].message)
    assert "no verdict" in str(warned[1].message)
    with pytest.warns(MultiRunWarning, match="no verdict"):
        save_baseline(results[::-1], FILE)
    counts = [
        sorted((e.k, e.n) for e in read_baseline(path).values()) for path in (FILE, BASELINE_V1)
    ]
    assert counts[0] == counts[1]


@pytest.mark.parametrize("sample", [BASELINE_V1, BASELINE_V2, BASELINE_V3], ids=lambda p: p.name)
def test_the_lines_of_an_older_baseline_are_written_back_whole(sample):
    write_baseline(read_baseline(sample), FILE)
    assert holds(
        json.loads(FILE.read_text("utf-8")), json.loads(sample.read_text("utf-8"))["cases"]
    )
    assert list(map(astuple, read_baseline(FILE).values())) == list(
        map(astuple, read_baseline(sample).values())
    )


def test_the_samples_of_version_2_open_whole():
    for line in RESULTS_V2.read_text("utf-8").splitlines():
        assert holds(json.loads(to_line(from_line(line))), json.loads(line) | {"version": 4})
    records, (crash, *_) = read_results(RESULTS_V2)
    assert crash.failed
    for kind in ("samples", "settled", "cached", "stopped", "advisory", "shown", "run"):
        assert any(getattr(record, kind) for record in records), kind
    check = compare(records, read_baseline(BASELINE_V2))
    assert (check.compared, check.regressions, check.turned) == (check.total, [], {})


def test_the_samples_of_version_3_open_whole():
    for line in RESULTS_V3.read_text("utf-8").splitlines():
        assert holds(json.loads(to_line(from_line(line))), json.loads(line) | {"version": 4})
    results = load_results(RESULTS_V3)
    assert {each.standing for each in results} >= {"PASSED", "FLAKY", "KNOWN", "BROKEN"}
    assert {tag for each in results for tag in each.tags} == {"orders", "returns"}
    check = compare([each.record for each in results], read_baseline(BASELINE_V3))
    assert ([each.id for each in check.regressions], check.watched) == (["refund::GEval"], 3)


def test_the_samples_of_version_4_open_whole():
    for line in RESULTS_V4.read_text("utf-8").splitlines():
        assert holds(json.loads(to_line(from_line(line))), json.loads(line))
    write_baseline(read_baseline(BASELINE_V4), FILE)
    assert FILE.read_text("utf-8") == BASELINE_V4.read_text("utf-8")
    check = compare([each.record for each in load_results(RESULTS_V4)], read_baseline(BASELINE_V4))
    assert ([each.id for each in check.regressions], check.watched) == (["refund::GEval"], 3)


def test_a_baseline_stores_no_field_that_is_only_for_the_current_run():
    save_baseline([voted("a", [1, 1, 0])], FILE)
    line = json.loads(FILE.read_text("utf-8"))["a::geval"]
    documented = (ROOT / "docs/reference/files.md").read_text("utf-8")
    assert [name for name in line if f"`{name}`" not in documented] == []


def test_a_baseline_that_could_not_be_read_is_not_written(monkeypatch):
    save_baseline([counted("old", 1, 2)], FILE)
    with pytest.raises(ConfigError, match=r"not saved, as huge\.n: .*100000"):
        save_baseline([counted("huge", 1, 100_001)], FILE)
    monkeypatch.setattr(baseline, "SIZE_LIMIT", 500)
    with pytest.raises(ConfigError, match=r"not saved.*over the limit"):
        save_baseline([counted(f"case {n}", 1, 2) for n in range(20)], FILE)
    assert list(read_baseline(FILE)) == ["old"]


def test_both_sides_of_a_merge_open():
    FILE.write_text(
        """{
        "a::tone": {"k": 2, "n": 5, "named": true, "setup": "1"},
        "a::tone": {"k": 5, "n": 5, "named": true, "setup": "1"},
        "a::tone": {"k": 3, "n": 5, "named": true, "setup": "2"},
        "version": {"k": 1, "n": 2, "counts": "trials"},
        "version": 4
        }""",
        "utf-8",
    )
    passes = {key: line.k for key, line in read_baseline(FILE).items()}
    assert passes == {"a::tone": 5, "a (2)::tone": 3, "version": 1}


@pytest.mark.parametrize("sample", READERS, ids=lambda path: path.name)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\r\n\r\n", "\r"], ids=repr)
def test_files_saved_by_other_tools(sample, encoding, newline):
    FILE.write_bytes(sample.read_text("utf-8").replace("\n", newline).encode(encoding))
    assert READERS[sample](FILE) == READERS[sample](sample)


def test_the_plain_form():
    FILE.write_text('{"version": {"k": 18, "n": 20}, "cases": {"k": 0, "n": 1}}', "utf-8")
    assert read_baseline(FILE) == {"version": BaselineEntry(18, 20), "cases": BaselineEntry(0, 1)}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "damaged: it is empty"),
        (b'// A comment.\n{"a": {"k": 1, "n": 2}}', "damaged: it is not valid JSON.*line 1"),
        (b"[]", "damaged"),
        (b'{"a": {"k": 1, "n": 2}', "line 1"),
        (b'{"a": {"k": 21, "n": 20}}', "a: k=21.*more passes"),
        (b'{"a": {"k": true, "n": 20}}', r"a\.k"),
        (b'{"a": {"k": 1}}', r"a\.n"),
        (b'{"a": {"k": 1, "n": 2, "stopped_by": {"name": "soon"}}}', "'soon'.*'early'"),
        (b'{"a": {"k": 1, "n": 2}, "a": {"k": 2, "n": 2}}', "duplicate key 'a'"),
        (b'{\n"caf\xe9": {"k": 1, "n": 2}}', "line 2.*UTF-8"),
        (b'{"a": {"k": 1, "n": 2, "passes": "+?"}, "version": 4}', r"a \+ or a - for each"),
        (b'{"a": {"k": 1, "n": 2, "counts": "cats"}, "version": 4}', r"a\.counts"),
        (b'{"a": {"n": 2}, "version": 4}', r"a\.k"),
        (b'{"version": 5, "cases": []}', "newer.*Upgrade"),
        (b'{"a": {"k": 1, "n": 1%s}}' % (b"0" * 400), r"a\.n.*100000"),
        (b'{\n<<<<<<< HEAD\n"a": {"k": 1, "n": 2}\n=======\n>>>>>>> b\n}', "conflict.*line 2"),
        (BASELINE_V1.read_bytes().replace(b'"needed": 2', b'"needed": 4'), "needed=4"),
        (RESULTS_V1.read_bytes(), "is a results file, not a baseline"),
        (RESULTS_V1.read_bytes().splitlines()[0], "is a results file, not a baseline"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_damaged_baseline_is_never_taken_for_none(content, complaint):
    FILE.write_bytes(content)
    with pytest.raises(ConfigError, match=complaint):
        check_regression([], FILE)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (BASELINE_V1.read_text("utf-8"), "is a baseline, not a results file"),
        ('{"a": {"k": 1, "n": 2}}', "is a baseline, not a results file"),
        (f"<<<<<<< HEAD\n{RESULTS_V1.read_text('utf-8')}", "merge conflict.*line 1"),
        (RESULTS_V1.read_text("utf-8").replace('"n": 16', f'"n": {10**400}'), "over the limit"),
    ],
    ids=["baseline", "plain baseline", "conflict", "huge"],
)
def test_what_is_no_results_file_is_named(content, complaint):
    FILE.write_text(content, "utf-8")
    with pytest.raises(ConfigError, match=complaint):
        load_results(FILE)


def test_saves_at_the_same_time_keep_each_others_cases():
    def save(name):
        def slowly(old):
            time.sleep(0.02)
            return old | {name: BaselineEntry(1, 2)}

        update_baseline(FILE, slowly)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(save, "abcdef"))
    assert list(read_baseline(FILE)) == list("abcdef")


def test_a_results_file_has_one_writer_and_outlives_a_run_that_decided_nothing():
    undecided = Record(id="stopped", kind="votes", error="The key is wrong.", stopped=True)
    with ResultsWriter(FILE, "first") as writer:
        writer.append(counted("old", 1, 2).to_record())
        writer.finish()
        with pytest.raises(ConfigError, match=r"Another run is writing .* \(second\)"):
            ResultsWriter(FILE, "second")
    with pytest.warns(MultiRunWarning, match="still holds"), ResultsWriter(FILE, "") as writer:
        writer.append(undecided)
    with pytest.warns(MultiRunWarning, match="cut short"):
        assert [each.record.id for each in load_results(FILE)] == ["old"]
    with ResultsWriter(FILE, "") as writer:
        writer.append(undecided)
        writer.append(counted("new", 1, 2).to_record())
        writer.finish()
    assert [each.record.id for each in load_results(FILE)] == ["stopped", "new"]


def test_joined_files_warn_if_they_are_no_shards():
    save_results([voted(name, [1], origin=new_origin(name)) for name in "ab"], FILE)
    assert len(load_results(FILE)) == 2
    save_results([voted("a", [1], origin=new_origin(run)) for run in "12"], FILE)
    with pytest.warns(MultiRunWarning, match="same cases from several runs.*: a"):
        load_results(FILE)


def test_only_free_text_is_redacted(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "password")
    monkeypatch.setenv("SORT_KEY", "sequential")
    plan = '{"url":"http://localhost:8080","plan":"gold","email":"a@example.com"}'
    results = [
        counted("reset_password", 20, 20),
        run_case_budgeted("sequential", bool, 1),
        voted("text", [1], question=plan, text="The password of redis://me:hunter2@db is set."),
    ]
    save_results(results, FILE)
    first, second, third = (each.record for each in load_results(FILE))
    assert (first.id, second.series[0].rule.name) == ("reset_password", "sequential")
    assert (third.input, third.output) == (plan, "The [hidden] of redis://[hidden]@db is set.")
    save_baseline(results, FILE)
    with pytest.warns(MultiRunWarning, match="Turned from pass to fail"):
        found = check_regression([counted("reset_password", 0, 20), *results[1:]], FILE)
    assert [name for name, _ in found] == ["reset_password"]


def test_a_failed_write_leaves_the_old_baseline(monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    save_baseline([counted("old", 1, 2)], FILE)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ConfigError, match="No space left"):
        save_baseline([counted("new", 1, 2)], FILE)
    assert (list(read_baseline(FILE)), list(Path().iterdir())) == (["old"], [FILE])


@pytest.mark.parametrize("text", ["id,label\na,pass\n", '{\n  "totals": {}\n}\n'])
def test_another_kind_of_file_is_not_called_damaged_results(text):
    FILE.write_text(text, "utf-8")
    with pytest.raises(ConfigError, match="is not a results file"):
        load_results(FILE)


def test_a_torn_last_line_is_skipped_and_other_damage_gives_its_line():
    first, second = RESULTS_V1.read_text("utf-8").splitlines()[:2]
    FILE.write_text(f"{first}\n{second[:50]}", "utf-8")
    with pytest.warns(MultiRunWarning, match="line 2|cut short") as warned:
        assert len(load_results(FILE)) == 1
    assert [each.filename for each in warned] == [__file__] * 2
    for damaged in (second[:50], '{"version": 1}', '{"version": 4}', "7"):
        FILE.write_text(f"{first}\n{damaged}\n{second}\n", "utf-8")
        with pytest.raises(ConfigError, match=r"[Ll]ine 2"):
            load_results(FILE)
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("module", "read"), [(baseline, read_baseline), (results_file, load_results)]
)
def test_a_file_over_the_limit_is_refused_unread(module, read):
    with FILE.open("wb") as sparse:
        sparse.truncate(module.SIZE_LIMIT + 1)
    with pytest.raises(ConfigError, match="over the limit"):
        read(FILE)


# A lone low surrogate: two halves that meet would be read back as the character they spell.
texts = st.text(st.characters() | st.sampled_from('\udc80\u2028\x85\\"\n'), min_size=1).filter(
    lambda text: not any("\ud800" <= each <= "\udbff" for each in text)
)


@given(texts, texts, st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=5))
def test_what_we_write_we_read_back(case_id, text, scores):
    results = [voted(case_id, scores, text=text, reason=text, judge=text), counted(case_id, 3, 4)]
    save_results(results, FILE)
    assert [each.to_record() for each in load_results(FILE)] == [r.to_record() for r in results]
    save_baseline(results, FILE)
    assert read_baseline(FILE) == {
        case_id: BaselineEntry(3, 4, 0.8),
        f"{case_id}::geval": BaselineEntry(sum(s >= 0.5 for s in scores), len(scores), 0.5, text),
    }


leaves = st.none() | st.booleans() | st.integers(-2, 30) | st.integers() | st.floats() | st.text()
values = leaves | st.lists(leaves, max_size=2) | st.dictionaries(st.text(), leaves, max_size=2)


@st.composite
def mutated(draw, text):
    """A real file with one value, anywhere in it, replaced."""
    root = node = json.loads(text)
    while True:
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and draw(st.integers(0, 4))):
            node[key] = draw(values)
            return json.dumps(root).encode() + b"\n"
        node = node[key]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::deepeval_multirun.MultiRunWarning")
@given(st.data())
def test_any_file_gives_a_value_or_our_error(data):
    base, stored = data.draw(
        st.sampled_from(
            [
                (BASELINE_V1, RESULTS_V1),
                (BASELINE_V2, RESULTS_V2),
                (BASELINE_V3, RESULTS_V3),
                (BASELINE_V4, RESULTS_V4),
            ]
        )
    )
    line = data.draw(st.sampled_from(stored.read_text("utf-8").splitlines()))
    FILE.write_bytes(data.draw(st.binary() | mutated(line) | mutated(line)))
    with suppress(ConfigError):
        results = load_results(FILE)
        assert render_html(Summary(result.to_record() for result in results))
        assert isinstance(check_regression(results, base), list)
    FILE.write_bytes(data.draw(st.binary() | mutated(base.read_text("utf-8"))))
    with suppress(ConfigError):
        assert isinstance(check_regression(load_results(stored), FILE), list)
