"""Figures with bootstrap intervals, and the tests of Sun et al.'s protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from prostate_node.pipeline.geometry import Array

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """With its 95 % interval. NaN is what the cases leave undefined."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "undefined"
        interval = "" if np.isnan(self.low) else f" ({self.low:.3f} to {self.high:.3f})"
        return f"{self.value:.3f}{interval}"


class Resamples:
    """Patients drawn with replacement, as a weight for each case. The first row is all ones."""

    def __init__(self, patient_of_case: Array) -> None:
        patients = int(patient_of_case.max()) + 1
        draws = np.random.default_rng(0).multinomial(patients, [1 / patients] * patients, RESAMPLES)
        self._patient_of_case = patient_of_case
        self._weights = np.vstack([np.ones(patients), draws])[:, patient_of_case]

    def estimate(self, statistic: Callable[[Array], Any]) -> Estimate:
        with np.errstate(invalid="ignore", divide="ignore"):
            values = np.array([statistic(weights) for weights in self._weights])
        return _estimate(values, patients=self._patient_of_case)

    def ratio(self, above: ArrayLike, below: ArrayLike) -> Estimate:
        """Of two counts, each summed over the cases."""
        with np.errstate(invalid="ignore", divide="ignore"):
            values = (self._weights @ np.asarray(above)) / (self._weights @ np.asarray(below))
        return _estimate(values, patients=self._patient_of_case[np.asarray(below) > 0])

    def mean(self, values: Sequence[Sequence[float]]) -> Estimate:
        """Of values of which each case has any number."""
        known = [[value for value in each if not np.isnan(value)] for each in values]
        return self.ratio([sum(each) for each in known], [len(each) for each in known])


def _estimate(values: Array, patients: Array) -> Estimate:
    resampled = values[1:][np.isfinite(values[1:])]
    if len(np.unique(patients)) < 2 or not resampled.size:
        return Estimate(float(values[0]), np.nan, np.nan)
    return Estimate(float(values[0]), *np.percentile(resampled, [2.5, 97.5]).tolist())


class Ranking:
    """Scored items, each true or not and each of one case. Sorted once, for every resample."""

    def __init__(self, scores: ArrayLike, truths: ArrayLike, cases: ArrayLike) -> None:
        negated, self._level = np.unique(-np.asarray(scores, float), return_inverse=True)
        self.thresholds = -negated
        self._truths, self._cases = np.asarray(truths, bool), np.asarray(cases, int)

    @classmethod
    def of_cases(cls, cases: Sequence[Sequence[tuple[float, bool]]]) -> Self:
        rows = [(score, true, n) for n, items in enumerate(cases) for score, true in items]
        return cls(*np.reshape(rows, (-1, 3)).T)

    def counts(self, weights: Array | None = None) -> tuple[Array, Array]:
        """How many true and false items reach each threshold, from above the highest down."""
        each = np.ones(len(self._cases)) if weights is None else weights[self._cases]
        true, false = (
            np.bincount(self._level + 1, each * kind, minlength=1).cumsum()
            for kind in (self._truths, ~self._truths)
        )
        return true, false

    def auc(self, weights: Array) -> Any:
        true, false = self.counts(weights)
        return np.trapezoid(true, false) / (true[-1] * false[-1])

    def average_precision(self, weights: Array) -> Any:
        """A score of 0 stands for a lesion that was missed: it counts, but is never found."""
        true, false = self.counts(weights)
        precision = true[1:] / np.maximum(true[1:] + false[1:], 1e-12) * (self.thresholds > 0)
        return np.diff(true) @ precision / true[-1]


def chi_square_p(right: Array, in_group: Array) -> float:
    """Whether a group is right more or less often than the rest."""
    table = [[np.sum((right == r) & (in_group == g)) for r in (True, False)] for g in (True, False)]
    if not (np.sum(table, 0).all() and np.sum(table, 1).all()):
        return np.nan
    return float(stats.chi2_contingency(table).pvalue)


def rank_sum_p(values: Array, in_group: Array) -> float:
    """Wilcoxon's test of a group against the rest."""
    group, rest = (values[part & ~np.isnan(values)] for part in (in_group, ~in_group))
    return float(stats.mannwhitneyu(group, rest).pvalue) if group.size and rest.size else np.nan


def bland_altman(predicted: Array, reference: Array) -> dict[str, Any]:
    """The mean difference, its limits of agreement, and Wilcoxon's signed-rank test of it."""
    known = ~np.isnan(predicted + reference)
    differences = (predicted - reference)[known]
    bias = differences.mean() if known.any() else np.nan
    reach = 1.96 * differences.std(ddof=1) if known.sum() > 1 else np.nan
    return {
        "pairs": int(known.sum()),
        "bias": bias,
        "lower_limit": bias - reach,
        "upper_limit": bias + reach,
        "wilcoxon_p": stats.wilcoxon(differences).pvalue if differences.any() else np.nan,
        "means": ((predicted + reference) / 2)[known].tolist(),
        "differences": differences.tolist(),
    }
