"""Write the JSON Schema and the saved sample of the current format version.

Run it only while that version is unreleased: a released sample must go on loading as it is.

model-0.3.0.pickle is a `report.model` (linear, boosted and T-learner) pickled by release 0.3.0, and
model-0.3.0.json has inputs and its predictions for them. They test the migration of pickled models,
and must never be regenerated.
"""

import json
import os
from pathlib import Path

from reports import get_full_report

from report_builder.results.report import FORMAT_VERSION
from report_builder.results.storage.schema import build_json_schema

os.environ["SOURCE_DATE_EPOCH"] = "1767225600"
samples_directory = Path(__file__).parent
schema_path = samples_directory.parents[1] / "docs" / f"results-v{FORMAT_VERSION}.schema.json"
schema_path.write_text(json.dumps(build_json_schema(), indent=1) + "\n", encoding="utf-8")
get_full_report().write(samples_directory / f"results-v{FORMAT_VERSION}.json")
