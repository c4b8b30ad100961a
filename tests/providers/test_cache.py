import pytest

from tests.providers.simulated import KEY, Provider, judge
from tests.providers.votes import two_step, votes_of
from tests.support.judges import geval

pytestmark = pytest.mark.providers


def test_a_second_run_sends_nothing_and_no_key_is_stored(kind, async_mode, provider, tmp_path):
    provider.script(0.9, 0.2, 0.7, 0.6, 0.8)
    first, second = (
        votes_of(two_step(judge(kind, provider), async_mode), 3, cache=tmp_path / "cache")
        for _ in range(2)
    )
    assert (second["scores"], second["requests"], second["cached"]) == (first["scores"], 0, 6)
    assert provider.requests == 6
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("cache*"))
    assert b"simulated reason" in stored
    assert KEY.encode() not in stored


def test_another_endpoint_model_or_temperature_is_asked_afresh(kind, provider, tmp_path):
    def requests(model):
        return votes_of(geval(model), cache=tmp_path / "cache")["requests"]

    used = judge(kind, provider)
    # Anthropic's SDK no longer takes a temperature.
    setting = {"max_tokens": 999} if kind == "anthropic" else {"temperature": 0.5}
    with Provider() as other:
        changed = [judge(kind, other), judge(kind, provider, "another")]
        changed.append(judge(kind, provider, **setting))
        assert [requests(model) for model in (used, *changed, used)] == [1, 1, 1, 1, 0]
