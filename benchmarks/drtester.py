"""Time the statistics, with bands, against EconML's DRTester.evaluate_all.

    python -m benchmarks.drtester [--rows 1000000]

Only the report's time includes fitting the nuisance models. DRTester needs about 9 GB.
"""

import argparse
import time

from econml.validate import DRTester
from sklearn.linear_model import LinearRegression, LogisticRegression

from report_builder import build_report

from .shapes import generate_campaign

FEATURES = [f"f{index}" for index in range(11)]


class LastColumnModel:
    """A model whose prediction is the last column of its input."""

    def effect(self, X, T0=0, T1=1):
        return X[:, -1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    row_count = parser.parse_args().rows
    test, train = generate_campaign(row_count), generate_campaign(row_count // 10)

    start = time.perf_counter()
    build_report(test, treatment="w", outcome="y", effect="s1", features=FEATURES)
    report_seconds = time.perf_counter() - start

    arrays = [
        (frame[[*FEATURES, "s1"]].to_numpy(), frame.w.to_numpy(), frame.y.to_numpy())
        for frame in (test, train)
    ]
    tester = DRTester(
        model_regression=LinearRegression(),
        model_propensity=LogisticRegression(),
        cate=LastColumnModel(),
    )
    tester.fit_nuisance(*arrays[0], *arrays[1])
    start = time.perf_counter()
    tester.evaluate_all(arrays[0][0], arrays[1][0])
    drtester_seconds = time.perf_counter() - start
    print(
        f"DRTester {drtester_seconds:.1f} s, causal-report {report_seconds:.2f} s: "
        f"{drtester_seconds / report_seconds:.0f}× faster"
    )


if __name__ == "__main__":
    main()
