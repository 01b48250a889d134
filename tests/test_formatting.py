import pytest

from report_builder import formatting
from report_builder.results.common import Outcome
from report_builder.results.estimates import Estimate

pytestmark = pytest.mark.quick


def create_estimate(value, half_width):
    return Estimate(value, half_width / 1.96, value - half_width, value + half_width)


@pytest.mark.parametrize(
    ("estimate", "is_class", "expected"),
    [
        (
            create_estimate(0.07568, 0.0094),
            True,
            "+7.6 percentage points (95% interval +6.6 to +8.5)",
        ),
        (create_estimate(-8497.5, 1151), False, "−8,500 per row (95% interval −9,600 to −7,300)"),
        (create_estimate(0.52, 0.5), False, "+0.52 per row (95% interval +0.02 to +1.02)"),
        (create_estimate(0.01, 0.06), True, "+1 percentage point (95% interval −5 to +7)"),
        (create_estimate(0, 0), False, "0 per row (95% interval 0 to 0)"),
    ],
)
def test_phrase_rounds_to_interval_precision(estimate, is_class, expected):
    assert Outcome("y", "y", is_class, False).unit.phrase(estimate) == expected


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [
        (0, "0%"),
        (-0.0, "0%"),
        (1, "100%"),
        (1e-9, "<0.1%"),
        (0.004, "0.4%"),
        (0.997, "99.7%"),
        (0.99999, ">99.9%"),
    ],
)
def test_share_near_bounds_never_rounds_to_bound(fraction, expected):
    assert formatting.share(fraction) == expected


def test_p_clause_zero_shows_upper_bound():
    assert [formatting.p_clause(p) for p in (0, 0.0312, 0.49)] == [
        "p < 0.001",
        "p = 0.031",
        "p = 0.49",
    ]


def test_one_line_replaces_control_characters():
    assert formatting.one_line("a\x1b[31m\r\nb\u202e") == "a [31m b"
