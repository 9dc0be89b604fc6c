"""Linear programs on HiGHS. One thread and no time limit, so that equal input gives equal answers."""

import highspy
import numpy as np
from numpy.typing import ArrayLike

from streams.placement.nodes import Floats, Ints


class Program:
    """Minimises the cost of non-negative columns. It can be changed, and solved again from where it was."""

    def __init__(self, most: ArrayLike, growing: bool = False) -> None:
        """Each row's sum is at most `most`. One that is `growing` by columns does better with the primal simplex."""
        self._highs = highspy.Highs()  # type: ignore[no-untyped-call]
        for option, value in (
            ("output_flag", False),
            ("threads", 1),
            ("presolve", "off"),
            ("simplex_strategy", 0 if growing else 1),
        ):
            self._highs.setOptionValue(option, value)
        upper, none = np.asarray(most, float), np.zeros(0, np.int32)
        self._highs.addRows(len(upper), np.full(len(upper), -np.inf), upper, 0, none, none, np.zeros(0))

    def add(self, costs: ArrayLike, columns: Floats, upper: float = np.inf) -> None:
        """`columns` is dense: one line for each new column, one entry for each row."""
        which, rows = np.nonzero(columns)
        self.add_sparse(costs, which, rows, columns[which, rows], upper)

    def add_sparse(self, costs: ArrayLike, which: Ints, rows: Ints, values: Floats, upper: float = np.inf) -> None:
        costs, order = np.asarray(costs, float), np.argsort(which, kind="stable")
        count, starts = len(costs), np.searchsorted(which[order], np.arange(len(costs))).astype(np.int32)
        bounds = np.zeros(count), np.full(count, upper)
        self._highs.addCols(count, costs, *bounds, len(rows), starts, rows[order].astype(np.int32), values[order])

    def fix(self, columns: ArrayLike, value: float) -> None:
        places = np.asarray(columns, np.int32)
        self._highs.changeColsBounds(len(places), places, np.full(len(places), value), np.full(len(places), value))

    def limit(self, most: Floats) -> None:
        for row, upper in enumerate(most.tolist()):
            self._highs.changeRowBounds(row, -np.inf, upper)

    def solve(self) -> tuple[Floats, Floats] | None:
        """The columns' values, and what one more unit in each row would save. None without an optimum."""
        self._highs.run()
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        solution = self._highs.getSolution()
        return np.array(solution.col_value), np.maximum(-np.array(solution.row_dual), 0)
