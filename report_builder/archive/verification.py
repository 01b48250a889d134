"""Verify a saved report against its digests and against its input data."""

import json
import os
import re
from dataclasses import dataclass, field, fields
from typing import Any

from .. import formatting
from ..config.settings import Dialect, Settings
from ..errors import UsageError
from ..results.report import STANDALONE_DIAGNOSTICS, Input, Provenance, Results
from ..results.storage import checksums, serialization
from ..results.storage.saved_file import read_saved_file
from .differences import TOLERANCE_TEXT, JsonDiff

MAX_LISTED_DIFFERENCES = 12

# Suffixes of JSON paths, for `JsonDiff.ignored_paths`.
METADATA_PATHS = (
    *("format_version", "provenance", "look", "digest"),
    *("trend.reports.created", "trend.reports.title"),
    *("review.history.created", "review.history.title"),
)
TRAIN_DEPENDENT_PATHS = ("importance", "segments", "summary", "findings", "decision")
MODEL_DEPENDENT_PATHS = (
    *TRAIN_DEPENDENT_PATHS,
    *("auuc", "qini", "net_uplift", "autoc", "curves", "normalized", "ranking", "ranking_p_value"),
    *(f"treatments.{name}" for name, entry in STANDALONE_DIAGNOSTICS.items() if entry.needs_model),
    *("treatments.calibration", "rivals", "policy", "method"),
    *("share_treated", "under_rule", "change_under_rule", "change", "trend"),
)
MESSAGE_PATHS = ("summary", "message", "next_step", "skipped", "remedy", "baseline")

# These values depend on no estimator, so every release must reproduce them from the same rows.
RELEASE_INVARIANT_PATH = re.compile(
    r"n_rows|treatments(\[\d+]\.((n|mean)_(treated|control)|empirical\.ate\.value))?"
)


@dataclass
class Verification:
    """The result of `verify_report`. Its truth value is `ok`.

    Attributes:
        passed: One message for each check that passed.
        failed: One message for each check that failed.
        unchecked: One message for each check that could not run, with what it would need.
        unconfirmed: One message for each value that differs in a report from another release.
            The cause may be that release's methods, or a change to the report.
        other_release: The release that built the report, such as "causal-report 0.3.0", if the
            results were recomputed with a different one. Otherwise None.
        is_partial: Whether the comparison with recomputed results left out some values.
    """

    passed: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    unconfirmed: list[str] = field(default_factory=list)
    other_release: str | None = None
    is_partial: bool = False

    @property
    def ok(self) -> bool:
        """Whether `failed` and `unconfirmed` are both empty. `unchecked` has no effect."""
        return not (self.failed or self.unconfirmed)

    def __bool__(self) -> bool:
        return self.ok

    def describe(self) -> str:
        """Return the text that `causal-report verify` prints.

        Returns:
            One line for each message, prefixed with "ok", "FAILED", "differs" or "not checked",
            and the verdict as the last line. At most 12 each of `failed` and `unconfirmed` are
            listed.
        """
        messages_by_status = {
            "ok": self.passed,
            "FAILED": _truncate_differences(self.failed),
            "differs": _truncate_differences(self.unconfirmed),
            "not checked": self.unchecked,
        }
        lines = [
            f"{status}: {message}"
            for status, messages in messages_by_status.items()
            for message in messages
        ]
        return "\n".join(map(formatting.one_line, [*lines, self._format_verdict()]))

    def _format_verdict(self) -> str:
        if self.failed:
            return "Verification failed."
        if self.unconfirmed:
            return (
                f"Not confirmed: the digests match, but {self.other_release} made the report, "
                f"and its methods differ. Install {self.other_release} to recompute it."
            )
        return "Verified, except for what was not checked." if self.is_partial else "Verified."

    def _record_check(self, has_passed: bool, pass_message: str, fail_message: str) -> None:
        (self.passed if has_passed else self.failed).append(
            pass_message if has_passed else fail_message
        )


def _truncate_differences(messages: list[str]) -> list[str]:
    listed = messages[:MAX_LISTED_DIFFERENCES]
    if omitted_count := len(messages) - len(listed):
        listed.append(f"And {formatting.plural(omitted_count, 'more difference')}.")
    return listed


def verify_report(
    path: str | os.PathLike[str],
    data: Any = None,
    *,
    train: Any = None,
    model: Any = None,
    sent: Any = None,
    effect: Any = None,
    rival: Any = None,
    outcome_model: Any = None,
    propensity_model: Any = None,
) -> Verification:
    """Check a saved report's digests and, with `data`, recompute and compare its results.

    Results that depend on an omitted argument are listed in `Verification.unchecked`. The digests
    are not a signature: anyone who changes a report can recompute them.

    Args:
        path: A saved .json, .html or .pdf report.
        data: The path or frame that the report was built from. For a review, the outcomes.
        train: The training data, if the report was built with `train=`.
        model: The fitted model, if the report was built with `model=`.
        sent: For a review, the campaign's list.
        effect: The `effect=` of the build, if it held arrays.
        rival: The `rival=` of the build, if it held arrays or fitted models.
        outcome_model: The `outcome_model=` of the build, if it had one.
        propensity_model: The `propensity_model=` of the build, if it had one.

    Returns:
        The result of each check. A failed check raises no exception.

    Raises:
        InputError: The report is unreadable, malformed, over 64 MB or of a newer format, or `data`
            cannot be used.
        UsageError: Another argument is passed without `data`; `train`, `model` or `sent` is passed
            for a report that used none; or `sent` is missing for a review.
    """
    estimators = {"outcome_model": outcome_model, "propensity_model": propensity_model}
    arguments = train, model, sent, effect, rival, *estimators.values()
    if data is None and any(value is not None for value in arguments):
        raise UsageError(
            "Recomputing the results requires the data, got none. Give DATA after the report."
        )
    file, verification = read_saved_file(path), Verification()
    if file.path.suffix.lower() != ".json":
        # Version control and mail gateways may convert line endings to CRLF.
        verification._record_check(
            checksums.has_valid_checksum(file.content)
            or checksums.has_valid_checksum(file.content.replace(b"\r\n", b"\n")),
            "The file's content matches its digest.",
            "The file's content does not match its digest: it was edited or saved again.",
        )
    verification._record_check(
        file.has_valid_digest,
        f"The results match their digest, {file.document.get('digest')}.",
        "The results do not match their digest: they were changed.",
    )
    results, _ = file.parse_results()
    if data is None:
        verification.unchecked.append(
            "Whether the results follow from the data. Give DATA to recompute."
        )
        return verification
    used_options = results.provenance.settings.get("given_in_python", ())
    if missing := [
        f"{name}=" for name, value in estimators.items() if name in used_options and value is None
    ]:
        verification.is_partial = True
        verification.unchecked.append(
            "Whether the results follow from the data. In Python, give verify_report "
            f"{formatting.listed(missing)}."
        )
        return verification
    if results.review or sent is not None:
        recomputed, ignored_paths = _recompute_review(results, data, sent, verification)
    else:
        in_memory_options = {"effect": effect, "rival": rival} | estimators
        recomputed, ignored_paths = _recompute_build(
            results, data, train, model, in_memory_options, verification
        )
    _compare_results(file.document, results.provenance, recomputed, ignored_paths, verification)
    return verification


def _recompute_build(
    results: Results,
    data: Any,
    train: Any,
    model: Any,
    in_memory_options: dict[str, Any],
    verification: Verification,
) -> tuple[Results, tuple[str, ...]]:
    """Return the results rebuilt from `data`, and the JSON paths that are not comparable.

    `in_memory_options` has arrays and estimators. Input checks go to `verification`.
    """
    from ..pipeline.build import RecordedState, compute_results

    provenance = results.provenance
    saved_inputs = {source.role: source for source in provenance.inputs}
    if train is not None and "train" not in saved_inputs:
        raise UsageError("--train was passed, but the report used no training rows. Omit --train.")
    if model is not None and not provenance.model:
        raise UsageError("model= was passed, but the report used no fitted model. Omit model=.")
    # Take only numerical options from the file, so that it cannot supply a path or a host.
    names = [option.name for group in (Settings, Dialect) for option in fields(group)]
    options = {name: provenance.settings.get(name) for name in names} | {"train": train}
    is_train_missing = "train" in saved_inputs and train is None
    is_model_missing = (
        is_train_missing if options["fit"] else bool(provenance.model) and model is None
    )
    required_options = {
        name: value
        for name, value in in_memory_options.items()
        if name in provenance.settings.get("given_in_python", ())
    }
    options |= required_options
    missing_arguments = ["model="] * is_model_missing + [
        f"{name}=" for name, value in required_options.items() if value is None
    ]
    ignored_paths: tuple[str, ...] = ()
    if missing_arguments:
        remedy = (
            "Give --train."
            if is_model_missing and options["fit"]
            else f"In Python, give verify_report {formatting.listed(missing_arguments)}."
        )
        options |= {"fit": False, "effect": None, "rival": None}
        ignored_paths, model = MODEL_DEPENDENT_PATHS, None
        verification.unchecked.append(
            f"What depends on the model: {', '.join(ignored_paths)}. {remedy}"
        )
    elif is_train_missing:
        ignored_paths = TRAIN_DEPENDENT_PATHS
        verification.unchecked.append(
            f"What depends on the training rows: {', '.join(ignored_paths)}."
        )
    if is_train_missing:
        verification.unchecked.append("The training rows. Give --train.")
    history = results.trend.reports[:-1] if results.trend else ()
    if history:
        digests = formatting.listed([str(snapshot.digest)[:12] for snapshot in history], 40)
        verification.unchecked.append(
            f"The earlier reports in the trend. Verify each: their digests begin {digests}."
        )
    recorded = RecordedState(results.words, provenance.get_data_dialect(), history)
    recomputed = compute_results(data, model, options, recorded=recorded).results
    for source in recomputed.provenance.inputs:
        if source.role in saved_inputs:
            _compare_input(saved_inputs[source.role], source, bool(missing_arguments), verification)
    return recomputed, ignored_paths


def _recompute_review(
    results: Results, outcomes: Any, sent: Any, verification: Verification
) -> tuple[Results, tuple[str, ...]]:
    """Like `_recompute_build`, for a campaign review."""
    from ..pipeline.review import compute_review

    provenance = results.provenance
    if results.review is None:
        raise UsageError("--list was passed, but the report is not a campaign review. Omit --list.")
    if sent is None:
        raise UsageError("Recomputing a review requires its list, got none. Give it with --list.")
    terms, dialect = results.review.terms, provenance.get_data_dialect()
    if history := results.review.history[:-1]:
        verification.unchecked.append("The earlier reviews in the series. Verify each.")
    review = compute_review(
        terms, sent, outcomes, provenance.settings, dialect, results.words, history
    )
    for expected, actual in zip(provenance.inputs, review.results.provenance.inputs, strict=False):
        _compare_input(expected, actual, False, verification)
    return review.results, ()


def _compare_input(
    expected: Input, actual: Input, are_scores_missing: bool, verification: Verification
) -> None:
    """Record whether `actual` has the row count and SHA-256 of `expected`."""
    subject = f"The {'training data' if actual.role == 'train' else actual.role} ({actual.name})"
    has_frame = any(
        source.name.endswith(("DataFrame", "Arrow table", "Arrow stream"))
        for source in (expected, actual)
    )
    if expected.rows != actual.rows:
        verification.failed.append(
            f"{subject} has {actual.rows:,} rows, and the report's {expected.rows:,}."
        )
    if expected.sha256 == actual.sha256:
        verification.passed.append(f"{subject} has the recorded SHA-256.")
    elif has_frame and expected.name != actual.name:
        verification.unchecked.append(
            f"{subject} against the recorded SHA-256, which is of {expected.name}. A frame's "
            "digest differs by nature from a file's, and from another kind of frame's."
        )
    elif has_frame and are_scores_missing:
        verification.unchecked.append(
            f"{subject} against the recorded SHA-256, which covers the scores too."
        )
    else:
        verification.failed.append(
            f"{subject} has SHA-256 {actual.sha256}, and the report's {expected.sha256}."
        )


def _compare_results(
    document: dict[str, Any],
    provenance: Provenance,
    recomputed: Results,
    ignored_paths: tuple[str, ...],
    verification: Verification,
) -> None:
    """Record the differences between the saved `document` and `recomputed`."""
    current_versions = recomputed.provenance.versions
    changed_versions = {
        package: f"{package} {version}"
        for package, version in provenance.versions.items()
        if current_versions.get(package) != version
    }
    verification.other_release = other_release = changed_versions.get("causal-report")
    if other_release:
        ignored_paths += MESSAGE_PATHS
        verification.unchecked.append("The wording, since another release made the report.")
    diff = JsonDiff((*METADATA_PATHS, *ignored_paths))
    diff.compare_values(document, json.loads(serialization.serialize_json(recomputed)))
    verification.is_partial = bool(ignored_paths or diff.unknown_paths)
    if diff.unknown_paths:
        verification.unchecked.append(
            f"What this release does not compute: {formatting.listed(sorted(diff.unknown_paths))}."
        )
    if not diff.differences:
        verification.passed.append(
            f"{formatting.plural(diff.compared_count, 'value')} recomputed from the data agree, "
            f"within {TOLERANCE_TEXT}."
        )
        return
    for path, message in diff.differences.items():
        is_unconfirmed = other_release and not RELEASE_INVARIANT_PATH.fullmatch(path)
        (verification.unconfirmed if is_unconfirmed else verification.failed).append(message)
    if len(verification.unconfirmed) == len(diff.differences):
        verification.passed.append(
            "Row counts, group means and their differences agree with the data."
        )
    saved_versions = ", ".join(changed_versions.values())
    if other_release:
        verification.unchecked.append(
            f"The values that differ. The methods of {other_release}, which made the report, "
            f"differ from those of {current_versions['causal-report']}. "
            f"To recompute, install {saved_versions}."
        )
    elif changed_versions:
        verification.unchecked.append(
            f"Whether other versions cause this. The report used {saved_versions}."
        )
