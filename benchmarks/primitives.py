"""Compare the package's array primitives with their NumPy equivalents, in CPU time.

Usage: python -m benchmarks.primitives
"""

import time
import timeit
from collections.abc import Callable

import numpy as np

from report_builder import arrays
from report_builder.aggregation import binning

ROW_COUNT = 100_000


def measure_milliseconds(function: Callable[[], object]) -> float:
    return 1e3 * min(timeit.repeat(function, timer=time.process_time, number=5, repeat=5)) / 5


def print_comparison(name: str, custom: Callable[[], object], numpy: Callable[[], object]) -> None:
    np.testing.assert_array_equal(custom(), numpy())
    custom_time, numpy_time = measure_milliseconds(custom), measure_milliseconds(numpy)
    print(
        f"{name}: {custom_time:.2f} ms, NumPy {numpy_time:.2f} ms ({numpy_time / custom_time:.1f}x)"
    )


def compare_binning(values: arrays.Floats, edge_count: int) -> None:
    edges = np.sort(values[:edge_count])
    binner = binning.Binner(edges)
    print_comparison(
        f"Binner, {edge_count} edges",
        lambda: binner(values),
        lambda: np.searchsorted(edges, values, "right"),
    )


def main() -> None:
    values = np.random.default_rng(0).normal(size=ROW_COUNT)
    for edge_count in (4, 100, 2_000):
        compare_binning(values, edge_count)


if __name__ == "__main__":
    main()
