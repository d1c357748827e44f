"""Whether embeddings come from the same model as the labelled ones.

Another model's, of the same length, would be scored without complaint and give wrong shares with
narrow intervals. They may have another norm. They also reach into the directions that this model
leaves empty for any text, as a transformer's last layer normalisation does. Where no such direction
is known, they lie little nearer to the labelled rows' main directions than chance would put them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from prevspark.arrays import Floats
from prevspark.classifiers.embeddings.vectors import Vectors, are_usable
from prevspark.classifiers.scorer import Stored
from prevspark.exceptions import PrevsparkError

_MOST_LEARNT_FROM, _MOST_DIRECTIONS, _MOST_CHECKED = 2500, 16, 256
_NORM_MARGIN = 1.25
# Of the way from chance to a typical labelled row. Unrelated models reach 0.12, and so can texts
# in another language or of another kind. That is why this test comes second.
_LEAST_NEARNESS = 0.15
# Of what an average direction holds. Rounding to two decimals adds 0.003, and other models 0.015.
_EMPTY, _FILLED = 1e-4, 5e-3
_FEWEST_ROWS, _A_FEW, _MOST = 10, 0.05, 0.5


@dataclass(frozen=True)
class Resemblance:
    main: Floats  # (dimensions, m) orthonormal; none if they would not tell models apart
    empty: Floats  # (dimensions, e) orthonormal
    bounds: Floats  # the least and the greatest norm, and the least share along `main`

    @classmethod
    def learn(cls, vectors: Floats) -> "Resemblance":
        """Directions come from four fifths of the rows, and are tried on the others."""
        norms, dimensions = np.linalg.norm(vectors, axis=1), vectors.shape[1]
        some = np.random.default_rng(0).permutation(len(vectors))[:_MOST_LEARNT_FROM]
        tried, known = np.split(vectors[some] / norms[some, None], [len(some) // 5])
        main = empty = np.zeros((dimensions, 0))
        least = 0.0
        # Counts of words or categories are not embeddings: new rows may well use other dimensions.
        if len(tried) >= _FEWEST_ROWS and np.count_nonzero(known) > 0.9 * known.size:
            directions = np.linalg.svd(known, full_matrices=False)[2].T
            if len(known) > dimensions:
                last = directions[:, -_MOST_DIRECTIONS:]
                empty = last[:, ((tried @ last) ** 2).max(axis=0) * dimensions < _EMPTY]
            first = directions[:, : min(_MOST_DIRECTIONS, dimensions // 16)]
            low, typical = np.quantile(_shares(tried, first), [0.02, 0.5])
            chance = first.shape[1] / dimensions
            bound = chance + _LEAST_NEARNESS * (typical - chance)
            if not empty.size and typical > 4 * chance and low > bound:
                main, least = first, bound
        # Where the norms vary, so may their range.
        margin = _NORM_MARGIN * norms.max() / norms.min()
        return cls(main, empty, np.array([norms.min() / margin, norms.max() * margin, least]))

    def require_of(self, vectors: Vectors) -> None:
        """A few unusual rows pass. It takes many, among some hundreds spread over the batch."""
        some = vectors[:: len(vectors) // _MOST_CHECKED + 1].astype(np.float64)
        some = some[are_usable(some)]
        norms, (shortest, longest, least) = np.linalg.norm(some, axis=1), self.bounds
        units, allowed = some / norms[:, None], _FILLED * self.empty.shape[1] / len(self.empty)
        for fault, unlike, tolerated in (
            ("another norm", (norms < shortest) | (norms > longest), _A_FEW),
            ("other directions", _shares(units, self.empty) > allowed, _A_FEW),
            ("other directions", _shares(units, self.main) < least, _MOST),
        ):
            if unlike.sum() >= max(min(_FEWEST_ROWS, len(some)), tolerated * len(some), 3):
                raise PrevsparkError(
                    f"Of {len(some):,} embeddings that were checked, {unlike.sum():,} have {fault} "
                    "than those that the model was fitted on. Embed all rows with the same model "
                    "and settings. If you did, fit on labelled rows that are like these."
                )

    def stored(self) -> dict[str, Any]:
        return {f"resemblance_{name}": array for name, array in vars(self).items()}

    @classmethod
    def from_stored(cls, stored: Stored, dimensions: int) -> "Resemblance":
        return cls(
            stored.array("resemblance_main", np.float64, dimensions, None),
            stored.array("resemblance_empty", np.float64, dimensions, None),
            stored.array("resemblance_bounds", np.float64, 3),
        )


def _shares(units: Floats, directions: Floats) -> Floats:
    """Of each row's squared norm, the part along these directions."""
    return ((units @ directions) ** 2).sum(axis=1)
