"""`report`: a result table as one HTML file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from prevspark.io import recognition as kinds
from prevspark.io.delta import Location
from prevspark.io.memory import Frame
from prevspark.reporting.backtest_page import backtest_content
from prevspark.reporting.coefficients_page import coefficients_content
from prevspark.reporting.destination import check_destination, write_page
from prevspark.reporting.differences_page import alerts_content, comparison_content
from prevspark.reporting.errors_page import errors_content
from prevspark.reporting.page import page_of
from prevspark.reporting.prevalence_page import prevalence_content
from prevspark.reporting.queries import open_table, view_of

_CONTENTS = {
    kinds.PREVALENCE: prevalence_content,
    kinds.ERROR_RATES: errors_content,
    kinds.BACKTEST: backtest_content,
    kinds.BACKTEST_SUMMARY: backtest_content,
    kinds.COMPARISON: comparison_content,
    kinds.COEFFICIENTS: coefficients_content,
    kinds.ALERTS: alerts_content,
}


def report(results: "Frame | Location", output: Location, *, title: str | None = None) -> Path:
    """Write one self-contained HTML page: the finding, plots, the rows, and how they were made.

    Args:
        results: A table of shares, error rates, differences, coefficients, alerts or a backtest: a
            DataFrame, a file, or a Delta path or catalog name, whose latest commit is shown too.
        output: A local file. An earlier report there is replaced, and nothing else is.
        title: A heading above the finding.

    Returns:
        The file's absolute path.

    Example:
        >>> prevspark.report(shares, "shares.html", title="Positive reviews").name
        'shares.html'
    """
    file, lineage = check_destination(output), None
    if isinstance(results, str | os.PathLike):
        results, lineage = open_table(results)
    write_report(results, file, title, lineage)
    return file


def write_report(
    results: Frame, file: Path | None, title: str | None, lineage: Mapping[str, Any] | None
) -> str:
    """Write the page to a file that `check_destination` gave, and return its headline."""
    view = view_of(results, _CONTENTS, "report", lineage)
    content, lineage = _CONTENTS[view.kind](view), dict(view.lineage)
    if "model" in view.collected and not lineage.get("models"):
        models = list(view.totals(["model"], {})["model"].dropna())
        lineage["models"] = models if len(models) > 1 else None
    if file:
        write_page(page_of(content, lineage, title), file)
    return content.headline
