"""Which rule `assign` applies, and the findings that forbid applying it."""

from dataclasses import replace

from ..config.campaign_options import AssignOptions
from ..errors import InputError
from ..formatting import share
from ..io.names import match_columns
from ..io.table import Table
from ..results.common import Skipped
from ..results.findings import Finding
from ..results.policy import Policy, RuleName
from ..results.report import Results
from ..results.targeting import Targeting
from .decision import get_rule_treatments, is_blocking

EXCLUSION_TOLERANCE = 0.05
"""How far the fraction of opt-outs may fall from one campaign to the next."""


def require_policy(results: Results) -> Policy:
    """Return the policy of `results`, or raise `InputError` if there is none."""
    if results.review:
        raise InputError(
            "Expected a report, got a campaign review. Pass the report that produced its list."
        )
    if isinstance(policy := results.policy, Skipped):
        raise InputError(f"This report recommends no policy. {policy.skipped} {policy.remedy}")
    return policy


def resolve_rule(results: Results, options: AssignOptions) -> RuleName:
    """Return --rule, or its default: the decision's rule, or under --top the best ranking."""
    policy = require_policy(results)
    has_model, rule = policy.gain is not None, options.rule
    if rule is None and options.top:
        trusts_model = has_model and not results.has_leakage
        rule = "model" if trusts_model else "short" if policy.short_rule else "everybody"
    if rule == "model" and not has_model:
        raise InputError(
            "--rule is 'model', but this report has no model. Use --rule everybody, or rebuild "
            "the report with --fit."
        )
    if rule == "short" and policy.short_rule is None:
        raise InputError(
            "--rule is 'short', but this report has no short rule: no feature split increased "
            "the gain. Use another --rule, or rebuild the report with more --features."
        )
    # A withheld decision has no rule, so --force takes the one that was evaluated as best.
    return rule or results.get_decision().rule or policy.recommendation.rule


def check_findings(results: Results, options: AssignOptions) -> list[str]:
    """Return a warning for each critical finding. Without --force, raise if one forbids a list."""
    decision, rule = results.get_decision(), resolve_rule(results, options)
    critical = [finding for finding in results.findings if finding.level == "critical"]
    if decision.is_withheld:
        problem, causes = "The report's decision is withheld", list(filter(is_blocking, critical))
    else:
        problem = "A critical finding concerns the treatments of this list"
        causes = [finding for finding in critical if _concerns_list(results, options, finding)]
    if (causes or decision.is_withheld) and not options.force:
        details = [f"{_describe_finding(finding)} {finding.next_step}" for finding in causes[:2]]
        raise InputError(
            " ".join([f"{problem}.", *details, f"To apply the rule {rule!r} anyway, add --force."])
        )
    return list(map(_describe_finding, critical))


def drop_design_regions(
    results: Results,
    table: Table,
    options: AssignOptions,
    excluded_fraction: float,
    warnings: list[str],
) -> Targeting:
    """Return the targeting without the regions on propensity columns that `table` lacks.

    Such a region describes the last campaign. It may be dropped if --exclude accounts for the rows
    that it left out, and otherwise only with --force.
    """
    targeting, features = require_policy(results).targeting, results.provenance.settings["features"]
    kept_options = []
    for option, treatment in zip(targeting.options, results.treatments, strict=True):
        missing = [
            column.name
            for column in (option.region.columns if option.region else ())
            if not (table.has_column(column.name) or match_columns(column.name, features))
        ]
        if not missing or isinstance(positivity := treatment.positivity, Skipped):
            kept_options.append(option)
            continue
        problem = (
            f"The report left out {share(positivity.extreme_share)} of its rows by their "
            f"propensity {missing[0]!r}, and {table.name} has no such column"
        )
        unexplained_fraction = positivity.extreme_share - excluded_fraction
        if not (options.force or (options.exclude and unexplained_fraction < EXCLUSION_TOLERANCE)):
            raise InputError(
                f"{problem}. Add it or, if those rows were opt-outs, pass them as --exclude. To "
                "apply the rule to rows like them too, add --force."
            )
        warnings.append(f"{problem}. The rule is applied to every row that is not excluded.")
        kept_options.append(replace(option, region=None))
    return replace(targeting, options=tuple(kept_options))


def _concerns_list(results: Results, options: AssignOptions, finding: Finding) -> bool:
    """Return whether the list could give the treatment of `finding`, or follows its rule."""
    policy, rule = require_policy(results), resolve_rule(results, options)
    if finding.treatment is None:
        return rule != "nobody"
    # --top and --explore reach rows that the evaluated rule left alone.
    gives_any = options.explore or (options.top and rule == "model")
    return bool(gives_any) or finding.treatment in get_rule_treatments(policy, rule)


def _describe_finding(finding: Finding) -> str:
    return f"Critical finding {finding.id}: {finding.message}"
