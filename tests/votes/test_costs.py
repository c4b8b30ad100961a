"""What was paid for is counted, and a cost that we cannot see is unknown."""

import pytest
from deepeval.metrics import AnswerRelevancyMetric
from openai import OpenAI

from deepeval_multirun import (
    BudgetExceededError,
    ConfigError,
    MultiRunEvaluator,
    make_judge,
    metric_scorer,
    multirun_assert_test,
    run_case,
)
from deepeval_multirun.analysis.panel import panel_figures
from deepeval_multirun.analysis.totals import total_spending
from deepeval_multirun.reports import phrases
from deepeval_multirun.reports.plan import Price
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, cases, geval, openai_model
from tests.support.server import (
    BAD_JSON,
    DROP,
    NAN,
    REQUEST_COST,
    ended,
    refusal,
    with_usage,
)

CUT_OFF = ended("length", completion_tokens=5_000)
CUT_OFF_COST = 100 * 2e-6 + 5_000 * 8e-6
NO_TOKENS = with_usage({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0})


def record_of(metric, num_runs=1, **settings):
    return MultiRunEvaluator(num_runs, **settings).evaluate([case()], [metric])[0].record


def printed_cost(record):
    return phrases.cost(total_spending([record]))


def only_at(number, fault):
    return lambda each: fault if each == number else None


def parsing(**arguments):
    """Its requests have a schema, so the SDK parses the replies."""
    return AnswerRelevancyMetric(model="gpt-4.1", include_reason=False, **arguments)


@pytest.mark.parametrize("async_mode", [True, False])
def test_a_reply_that_was_cut_off_is_counted_beside_its_retry(async_mode, server):
    server.fault = only_at(1, CUT_OFF)
    record = record_of(parsing(async_mode=async_mode), max_cost=1)
    assert record.passed
    assert record.cost == pytest.approx(CUT_OFF_COST + 2 * REQUEST_COST)


@pytest.mark.parametrize("fault", [ended("content_filter"), ended("length"), BAD_JSON, NAN])
def test_a_lost_vote_has_the_cost_of_all_its_replies(fault, server):
    server.fault = lambda number: fault
    record = record_of(geval(), max_cost=1)
    assert record.error
    assert record.cost == pytest.approx(server.requests * REQUEST_COST)


def test_a_filtered_reply_that_the_sdk_raises_for_is_a_refusal_and_is_not_free(server):
    server.fault = lambda number: ended("content_filter")
    record = record_of(parsing())
    assert server.requests == 1
    # Older releases of the SDK attach no reply to the error.
    assert printed_cost(record) in ("$0.000360", "unknown")


def test_max_cost_stops_a_judge_whose_replies_are_all_cut_off(server):
    server.fault = lambda number: CUT_OFF
    evaluator = MultiRunEvaluator(max_cost=0.15, max_concurrency=1, max_retries=1)
    with pytest.raises(BudgetExceededError):
        evaluator.evaluate(cases(9), [parsing()])
    assert server.requests == 4


@pytest.mark.parametrize("fault", [NO_TOKENS, with_usage(None)])
def test_an_endpoint_that_reports_no_tokens_is_not_free(fault, server, monkeypatch):
    server.fault = lambda number: fault
    assert printed_cost(record_of(parsing())) == "unknown"
    monkeypatch.setenv("MULTIRUN_MAX_COST", "1")
    for _ in range(3):  # Only the first assertion of the run pays.
        before = server.requests
        with pytest.raises(ConfigError, match=r"MULTIRUN_MAX_COST.*reported no tokens"):
            multirun_assert_test(case(), [parsing()], max_concurrency=1)
    assert server.requests == before


@pytest.mark.parametrize("fault", [NO_TOKENS, CUT_OFF, BAD_JSON, DROP])
def test_a_model_whose_price_is_0_stays_free(fault, server):
    server.fault = only_at(1, fault)
    free = openai_model("a-free-model", cost_per_input_token=0, cost_per_output_token=0)
    assert printed_cost(record_of(geval(free), max_cost=1)) == "$0"


def test_one_reply_of_unknown_cost_makes_the_sum_a_lower_bound(server):
    server.fault = only_at(1, NO_TOKENS)
    record = record_of(parsing())
    assert printed_cost(record) == "at least $0.000360"
    assert Price.from_records([record], "vote").dollars is None


@pytest.mark.parametrize("fault", [BAD_JSON, (200, {"error": {"code": 502}}, {})])
def test_a_rare_error_that_holds_no_usage_is_retried_under_max_cost(fault, server):
    server.fault = lambda number: fault if number % 50 == 1 else None
    results = MultiRunEvaluator(max_cost=1).evaluate(cases(20), [parsing()])
    assert all(each.final_pass for each in results)
    assert phrases.cost(total_spending([each.record for each in results])).startswith("at least")


@pytest.mark.parametrize("free_checks", [0, 9])
def test_errors_that_hold_no_usage_stop_max_cost_if_they_go_on(free_checks, server):
    free = [Stating(lambda _: 1, 0) for _ in range(free_checks)]
    server.fault = lambda number: BAD_JSON if number % 3 == 1 else None
    with pytest.raises(ConfigError, match=r"holds no usage \(ValidationError"):
        MultiRunEvaluator(max_cost=1, max_concurrency=1).evaluate(cases(20), [*free, parsing()])
    assert server.requests <= 12


@pytest.mark.parametrize(
    ("fault", "printed"), [(refusal(429), "$0.000360"), (DROP, "at least $0.000360")]
)
def test_a_request_that_got_no_reply_does_not_stop_max_cost(fault, printed, server):
    server.fault = only_at(1, fault)
    assert printed_cost(record_of(geval(), max_cost=1)) == printed


def test_a_samples_cost_is_a_lower_bound_if_make_judge_was_asked_too(server):
    scorer, polite = metric_scorer([geval()]), make_judge(lambda prompt: "PASS", "polite")
    result = run_case("both", lambda each: scorer(each) and polite(each), case(), n_samples=2)
    assert printed_cost(result.record) == "at least $0.000720"


class Stating(SyncOnlyMetric):
    def __init__(self, scorer, cost):
        super().__init__(scorer)
        self.cost = cost

    def measure(self, test_case):
        super().measure(test_case)
        self.evaluation_cost = self.cost


def test_make_judge_in_a_metric_needs_a_stated_cost_under_max_cost():
    polite = make_judge(lambda prompt: "PASS", "polite")
    assert printed_cost(record_of(Stating(polite, None))) == "unknown"
    with pytest.raises(ConfigError, match="Set evaluation_cost"):
        record_of(Stating(polite, None), max_cost=1)
    assert printed_cost(record_of(Stating(polite, 0), max_cost=1)) == "$0"
    assert printed_cost(record_of(Stating(polite, 0.25), max_cost=1)) == "$0.2500"
    with pytest.raises(BudgetExceededError):
        record_of(Stating(polite, 0.25), 5, max_cost=0.5, max_concurrency=1)


def test_a_stated_cost_does_not_hide_a_reply_that_the_metric_never_got(server):
    class Holding(Stating):
        def measure(self, test_case):
            self._get_score.measure(test_case, _show_indicator=False)
            self.score, self.success, self.evaluation_cost = 1, True, self.cost

    server.fault = only_at(1, CUT_OFF)
    assert record_of(Holding(parsing(async_mode=False), 1)).cost == pytest.approx(1 + CUT_OFF_COST)


def parse_with_its_own_client(_):
    with OpenAI(max_retries=0) as client:
        client.chat.completions.parse(model="gpt-4.1", messages=[])
    return 1


class OwnClient(SimulatedJudge):
    def generate(self, prompt):
        return parse_with_its_own_client(prompt)


class AskingItsJudge(Stating):
    def measure(self, test_case):
        self.score, self.success = self._get_score.generate("Score it."), True
        self.evaluation_cost = self.cost


@pytest.mark.parametrize(
    "metric", [Stating(parse_with_its_own_client, 0.01), AskingItsJudge(OwnClient(), 0.01)]
)
def test_a_users_own_client_stops_max_cost_if_cut_off_but_not_if_turned_away(metric, server):
    server.fault = only_at(1, refusal(429))
    assert printed_cost(record_of(metric, max_cost=1)) == "$0.0100"
    server.fault = lambda number: CUT_OFF
    with pytest.raises(ConfigError, match="cut off or refused, and no price is known"):
        record_of(metric, 5, max_cost=1)


def test_a_panels_table_gives_a_lower_bound_too(server):
    server.fault = only_at(1, NO_TOKENS)
    record = record_of(geval(), 4, judges=["gpt-4.1", SimulatedJudge()])
    _, *rows = phrases.judge_table(panel_figures([record]))
    assert [row[-1] for row in rows] == ["at least $0.000360", "unknown"]
