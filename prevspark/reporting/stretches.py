"""Neighbouring times taken together. They show a lasting change that no two of them can."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from prevspark.arrays import Floats

_SHORTEST = 4  # pairs of times would double the number of tests, and find little more


def loadings(errors: pd.Series) -> Floats:
    """A column of shared errors as a matrix, with zeros where a row has none."""
    rows = pd.DataFrame([own if np.ndim(own) else [] for own in errors], dtype=float)
    return rows.fillna(0).to_numpy()


def stretches(rows: pd.DataFrame, time: str, level: float) -> list[pd.DataFrame]:
    """For each `length` of 4, 8, 16 and so on: a row for so many times, counted from the latest.

    `rows` are in order within their `series`, and share errors only within one `fit`.
    """
    from_end = rows.groupby("series").cumcount(ascending=False).to_numpy()
    size = rows.groupby("series")["series"].transform("size").to_numpy()
    found, length = [], _SHORTEST
    while (kept := size > length).any():
        own = rows[kept].reset_index(drop=True)
        number = own.groupby([own["series"], -(from_end[kept] // length)]).ngroup()
        found.append(_together(own, number, time, level).assign(length=length))
        length *= 2
    return found


def _together(rows: pd.DataFrame, number: pd.Series, time: str, level: float) -> pd.DataFrame:
    parts = rows.groupby(number)
    weight = rows["total_weight"].fillna(rows["n"])
    weight = (weight / weight.groupby(number).transform("sum")).to_numpy(float)
    has_one_fit = (parts["fit"].transform("nunique") == 1).to_numpy()

    def total(values: Floats) -> Floats:
        return np.add.reduceat(values, np.flatnonzero(~number.duplicated()))

    def error(sd: str, shared: str, lasting: Floats | float) -> dict[str, object]:
        """The variance that is `lasting`, or shared with another fit, does not average out."""
        factors = loadings(rows[shared])
        common = (factors**2).sum(axis=1)
        private = np.maximum(rows[sd].to_numpy(float) ** 2 - common - lasting, 0)
        factors = total((weight * has_one_fit)[:, None] * factors)
        variance = total(weight**2 * private) + (factors**2).sum(axis=1)
        variance += total(weight * np.sqrt(lasting + common * ~has_one_fit)) ** 2
        return {sd: np.sqrt(variance), shared: list(factors)}

    # What makes a classifier err in one period, such as its wording, may well go on in the next.
    wording = rows["variance_group_differences"].to_numpy(float)
    together = rows[~number.duplicated(keep="last")].reset_index(drop=True)
    together = together.assign(
        estimate=total(weight * rows["estimate"].to_numpy(float)),
        n=parts["n"].sum(),
        n_effective=1 / total(weight**2 / rows["n_effective"].to_numpy(float)),
        status=parts["status"].agg(",".join),
        times=parts[time].agg(list),
        **error("sd", "shared_error", np.nan_to_num(wording)),
        **error("sampling_sd", "shared_sampling_error", 0.0),
    )
    reach = ndtri(0.5 + level / 2) * together["sd"]
    return together.assign(lower=together["estimate"] - reach, upper=together["estimate"] + reach)
