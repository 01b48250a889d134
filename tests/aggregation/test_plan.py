import pytest

from report_builder.aggregation.plan import plan_single_pass

pytestmark = pytest.mark.quick


def test_plan_several_requests_run_in_one_deferred_pass():
    passes = []
    with plan_single_pass(
        lambda aggregators: (
            passes.append(aggregators) or [aggregator(3) for aggregator in aggregators]
        )
    ) as plan:
        double, square = plan.request(lambda x: 2 * x), plan.request(lambda x: x * x)
        with pytest.raises(AssertionError, match="only after its pass"):
            double()
    assert (double(), square(), len(passes)) == (6, 9, 1)
    with pytest.raises(AssertionError, match="already run"):
        plan.request(abs)


def test_plan_without_requests_skips_pass():
    passes = []
    with plan_single_pass(passes.append):
        pass
    assert not passes
