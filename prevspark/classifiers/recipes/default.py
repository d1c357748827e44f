"""How the additive classifier is cross-validated."""

from prevspark.classifiers.additive.learning import AdditiveSet
from prevspark.classifiers.training import Recipe

# With fewer folds, their models are too unlike the final one for their scores to calibrate it.
RECIPE = Recipe(AdditiveSet, [0.5, 2.5, 12.5, 62.5], folds=8, patience=0, side_by_side=True)
