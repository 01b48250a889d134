"""The description of how the baseline model of `--fit` was trained."""

from collections.abc import Mapping
from dataclasses import dataclass

from ... import formatting as fmt
from .catalog import format_message


@dataclass(frozen=True)
class BaselineTrainingSummary:
    """The train/test split of a baseline model, and the learners selected for it."""

    row_count: int
    training_row_count: int
    is_sampled: bool  # whether the training half was subsampled
    cluster: str | None
    fold_count: int
    learners: Mapping[str, Mapping[str, float]]  # each learner's ensemble weight, by treatment


def describe_baseline(choice: BaselineTrainingSummary) -> tuple[str, ...]:
    """Return sentences on the split, the model selection and the ensembles of `choice`."""
    sentences = [
        format_message(
            "baseline.split_by_cluster" if choice.cluster else "baseline.split",
            row_count=choice.row_count,
            cluster=choice.cluster,
        ),
        format_message(
            "baseline.training_sample" if choice.is_sampled else "baseline.training",
            training_count=choice.training_row_count,
            test_count=choice.row_count - choice.training_row_count,
        ),
        format_message("baseline.selection", fold_count=choice.fold_count),
    ]
    scope = "named" if len(choice.learners) > 1 else "only"
    for treatment, weights in choice.learners.items():
        members = [f"{name} ({weight:.0%})" for name, weight in weights.items()]
        sentences.append(
            format_message(
                f"baseline.{'ensemble' if len(weights) > 1 else 'learner'}.{scope}",
                treatment=treatment,
                learner=next(iter(weights)),
                members=fmt.listed(members, 9),
            )
        )
    return tuple(sentences)
