"""The counts of `prepare`, stored in a Parquet file's metadata or in a pandas frame's `attrs`."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...config.parsers import expand_user_path
from ...io.names import match_columns
from ...io.table import is_dataframe
from ...results.flow import Flow

METADATA_KEY = "causal-report-flow"


def read_flow(data: Any, row_count: int, treatment: str) -> Flow | None:
    """Return the flow that `data` carries, unless it no longer describes its `row_count` rows.

    Counts by a column other than `treatment` are dropped, since its groups may be tiny.
    """
    text = data.attrs.get(METADATA_KEY) if is_dataframe(data, "pandas") else None
    if isinstance(data, str | os.PathLike) and str(data).lower().endswith(".parquet"):
        import pyarrow.parquet as pq

        with suppress(OSError, pa.ArrowException):  # a directory has no metadata of its own
            text = (pq.read_schema(expand_user_path(data)).metadata or {}).get(
                METADATA_KEY.encode()
            )
    if text:
        from pydantic import TypeAdapter

        with suppress(ValueError):  # written by a later release, or edited
            flow = TypeAdapter(Flow).validate_json(text)
            if flow.row_count == row_count:
                is_by_treatment = match_columns(treatment, [flow.group_column or ""])
                return flow if is_by_treatment else _drop_groups(flow)
    return None


def _drop_groups(flow: Flow) -> Flow:
    units, events = (
        tuple(replace(step, group_counts=()) for step in steps)
        for steps in (flow.units, flow.events)
    )
    return replace(flow, group_column=None, groups=(), units=units, events=events)
