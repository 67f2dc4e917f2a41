import pytest

from pytest_commitarena.models.prices import Price

ROW = {
    "input_cost_per_token": 1,
    "cache_creation_input_token_cost_above_1hr": 2,
    "cache_creation_input_token_cost_above_1hr_above_200k_tokens": 4,
    "cache_creation_input_token_cost_above_1hr_above_200k_tokens_ultrafast": 30,
    "input_cost_per_token_ultrafast": 6,
    "output_cost_per_token": 10,
    "output_cost_per_token_above_200k_tokens": 15,
    "output_cost_per_token_priority": 20,
}


@pytest.mark.parametrize(
    ("tier", "tokens", "rates"),
    [
        (None, 1000, (2, 10)),
        (None, 200_001, (4, 15)),
        ("auto", 1000, (2, 20)),
        ("ultrafast", 1000, (6, 20)),
        ("ultrafast", 300_000, (30, 20)),
    ],
)
def test_the_worst_case_has_the_highest_rates_that_could_apply_and_no_others(tier, tokens, rates):
    assert Price.listed(ROW, tier).worst(tokens, 7) == tokens * rates[0] + 7 * rates[1]
