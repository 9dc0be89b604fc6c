"""Planes give back what was written, as the window moves and the series grow."""

import numpy as np
import pytest

from streams.sizing.planes import CountPlane


@pytest.mark.parametrize("seed", range(5))
def test_counts_of_any_size_read_back(seed):
    rng, plane, truth = np.random.default_rng(seed), CountPlane(2), np.zeros((9, 200), np.uint16)
    for hour in range(100):
        count, first = min(hour // 4 + 2, 9), max(hour - 20, 0)
        plane.hold(count, first, hour)
        for number in (hour, int(rng.integers(first, hour + 1))):
            series, columns = np.flatnonzero(rng.random(count) < 0.7), slice(2 * number, 2 * number + 2)
            values = rng.choice(np.uint16([0, 3, 255, 256, 259, 65_535][: 3 + hour // 10]), (len(series), 2))
            before, truth[:, columns] = truth[:count, columns].copy(), 0
            truth[series, columns] = values
            assert (plane.write(number, series, values) == (before != truth[:count, columns])).all()
        assert (plane.read(np.arange(count), 2 * first, 2 * hour + 2) == truth[:count, 2 * first : 2 * hour + 2]).all()
        assert (plane.pick(np.arange(count), np.full(count, 2 * hour)) == truth[:count, 2 * hour]).all()
