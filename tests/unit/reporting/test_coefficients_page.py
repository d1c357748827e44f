import numpy as np

from prevspark.reporting.coefficients_page import coefficients_content
from tests.unit.reporting.tables import row, view


def about(coefficients, **options):
    rows = [
        row(value, margin=0.1, term=term, method="design", se=0.06, p_value=at / 100)
        for at, (term, value) in enumerate(coefficients.items())
    ]
    return coefficients_content(view("coefficients", rows, {}, {"options": options}))


def test_a_logit_is_told_in_odds_with_plain_names():
    terms = {"Intercept": -1, "C(region, Treatment('south'))[T.north]": np.log(2), "age": 0.05}
    content = about(terms, formula="y ~ age + region", label="y", positive="spam", family="logit")
    assert content.headline == "1 of 2 terms is clearly linked to “y = spam”"
    assert content.findings[0] == (
        "With “region = north” in place of the reference level, the odds of “y = spam” are 2.00 "
        "(1.81 to 2.21) times as high."
    )


def test_a_slope_is_told_as_an_effect_only_if_its_term_can_move_alone():
    told = "With one unit more of “age”, the outcome changes by 1.00 (0.90 to 1.10)."
    assert about({"age": 1}, family="linear").findings[0] == told
    assert (
        about({"age": 1}).findings[0].startswith("“age” has the coefficient")
    )  # it may be a logit
    for other in ("I(age ** 2)", "age:region[T.north]"):
        told = about({"age": 1, other: 1}, family="linear").findings[:2]
        assert all("has the coefficient 1.00" in sentence for sentence in told)


def test_odds_keep_the_digits_of_their_lower_bound():
    rows = [row(np.log(21.8), margin=1.72, term="x", method="design", se=1.0, p_value=0.01)]
    content = coefficients_content(view("coefficients", rows, {}, {"options": {"family": "logit"}}))
    assert "22 (3.9 to 120) times" in content.findings[0]
