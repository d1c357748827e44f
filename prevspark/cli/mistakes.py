"""The mistakes in a command's flags that show before Spark starts."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from prevspark.arguments import (
    refuse_text_with_score,
    require_fraction,
    require_label_column,
    require_one_of,
)
from prevspark.cli.options import Values
from prevspark.exceptions import PrevsparkError


def _refusal(check: Callable[..., object], *arguments: Any, **named: Any) -> Iterator[str]:
    """The message of a check that the public function makes too, if it fails."""
    try:
        check(*arguments, **named)
    except PrevsparkError as error:
        yield str(error)


def of_period(values: Values) -> Iterator[str]:
    if values.period_column and not values.period:
        yield "--period-column needs --period."


def of_training(values: Values) -> Iterator[str]:
    if bool(values.text or values.embedding) == bool(values.score):
        yield "Give one of --text and --score. --embedding goes with --text or in its place."
    if values.encoder and (values.embedding or not values.text):
        yield "--encoder makes the embedding from --text. Give that, and no --embedding."


def of_model(values: Values) -> Iterator[str]:
    if not (
        values.model
        or values.score
        or values.label
        or values.size
        or values.width
        or values.recheck
    ):
        yield "Give --model, or else --score."
    elif values.encoder and not values.model:
        yield "--encoder is a copy of the encoder of --model. Give that too."
    yield from _refusal(refuse_text_with_score, values.text, values.score)
    yield from of_period(values)


def of_estimate(values: Values) -> Iterator[str]:
    yield from of_model(values)
    yield from _refusal(
        require_label_column, values.label, values.audit, values.inclusion, values.cluster
    )
    if values.fail_on_alerts and values.limit is None:
        yield "--fail-on-alerts needs --limit."
    if values.counts_output and values.counts_output == values.output:
        yield "--counts-output and --output must be different tables."


def of_sample(values: Values) -> Iterator[str]:
    yield from (of_period if values.vote else of_model)(values)
    yield from of_formula(values)
    yield from _refusal(require_one_of, size=values.size or values.recheck, width=values.width)
    if values.width is not None and values.outcome != "mean":
        yield from _refusal(require_fraction, "width", values.width, 0.05)
    if values.output and values.output.rstrip("/") == (values.input or "").rstrip("/"):
        yield "--output must not be the input."
    if (
        values.recheck
        and values.output
        and values.output.rstrip("/") == (values.audit or "").rstrip("/")
    ):
        yield "With --recheck, --output must not be --audit, whose labels it would replace."


def of_trend(values: Values) -> Iterator[str]:
    yield from of_model(values)
    yield from _refusal(
        require_label_column, values.label, values.audit, values.inclusion, values.cluster
    )
    if len(set(map(os.path.normpath, values.outputs))) < len(values.outputs):
        yield "Each output needs a table of its own."
    if values.fail_on_alerts and not values.alerts_output:
        yield "--fail-on-alerts needs --alerts-output, by which it knows the new ones."


def of_formula(values: Values) -> Iterator[str]:
    if values.formula:
        from prevspark.stats.regression.formula import Formula

        yield from _refusal(Formula.of, values.formula, values.label)


def of_regress(values: Values) -> Iterator[str]:
    yield from of_model(values)
    yield from of_formula(values)


def of_compare(values: Values) -> Iterator[str]:
    return _refusal(
        require_one_of,
        reference=values.reference or None,
        previous=values.previous or None,
        all_pairs=values.all_pairs or None,
    )


def of_errors(values: Values) -> Iterator[str]:
    yield from of_period(values)
    is_long = values.item and values.source and values.vote
    if (values.source or values.vote) if values.classifiers else not is_long:
        yield "Give either --classifiers, or all of --item, --source and --vote."
    if values.group and not values.prevalence_output:
        yield "--group needs --prevalence-output. For separate error rates, use --domain."
    if values.audit and not values.gold:
        yield "--audit needs --gold, its column of labels."
    if (values.subsets or 0) > 2 and not values.agreement_output:
        yield "--subsets needs --agreement-output."
    places = [os.path.normpath(place) for place in (values.input, *values.outputs) if place]
    if values.audit and os.path.normpath(values.audit) in places[1:]:
        yield "An output must not be --audit, whose labels it would replace."
    if len(set(places)) < len(places):
        yield "The input and each of the outputs must be different tables."


def of_backtest(values: Values) -> Iterator[str]:
    yield from of_training(values)
    if values.summary_output and values.summary_output == values.output:
        yield "--summary-output and --output must be different tables."
