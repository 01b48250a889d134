"""`Report`: the results of a build, and the methods that render, write and apply them."""

import html
import os
import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from .config.campaign_options import AssignOptions, ReviewHistoryOptions
from .config.descriptors import get_declared_options
from .config.parsers import expand_user_path
from .config.settings import Dialect, ReportStyle, check_option_names, parse_group
from .errors import UsageError
from .policy.decision import add_decision
from .reporting import formats, render_workers, svg
from .reporting.chart_rendering import RenderedCharts, render_charts
from .reporting.formats import FORMATS, RenderContext
from .reporting.formats.pdf import require_weasyprint
from .reporting.messages.restyling import hide_withheld_policy, restyle_results
from .reporting.templating import get_title
from .results.report import Results
from .runtime import files

if TYPE_CHECKING:
    from email.message import EmailMessage

    import altair as alt
    import pandas as pd

    from .policy.assignment_table import Assignments
    from .reporting.charts.components.panels import PanelGrid


def check_outputs(paths: Sequence[str | os.PathLike[str]], inputs: Iterable[object]) -> list[Path]:
    """Return `paths`, by default report.html. Raise if one is unwritable or is among `inputs`."""
    targets = [expand_user_path(path) for path in paths or ["report.html"]]
    input_paths = [
        expand_user_path(source) for source in inputs if isinstance(source, str | os.PathLike)
    ]
    files.check_output_paths(targets, FORMATS, input_paths)
    if any(target.suffix.lower() == ".pdf" for target in targets):
        require_weasyprint()
    return targets


class Report:
    """A finished report, as returned by `build_report`, `load_report` and `Report.review`.

    Args:
        results: The results to present.
        look: The style options. None selects the defaults.
        protected: Input files, which `write` and `write_chart` refuse to overwrite.
        model: The model that predicted the effects.

    Attributes:
        results: Every computed value, as frozen dataclasses of aggregates. A part that could not
            be computed is a `Skipped`.
        look: The style options, such as the title, logo and sections.
        model: The model passed as `model=` or fitted by `fit=True`, otherwise None. It is not
            saved with the report.
    """

    def __init__(
        self,
        results: Results,
        look: ReportStyle | None = None,
        protected: Iterable[Path] = (),
        model: Any = None,
    ) -> None:
        self.results, self.look, self.model = add_decision(results), look or ReportStyle(), model
        self._input_paths = (*protected, *self.look.paths)

    def write(self, *paths: str | os.PathLike[str]) -> list[Path]:
        """Write the report to each path. If one output fails, no file is changed.

        Args:
            *paths: Output files, by default report.html. The suffix selects the format: .html,
                .pdf, .json or .eml. Existing files are replaced.

        Returns:
            The paths written, in the order given.

        Raises:
            UsageError: A suffix is not an output format.
            OutputError: A path is unwritable or is an input of the report, a custom template
                fails, or a PDF lacks Pango or a font.
        """
        targets, context = check_outputs(paths, self._input_paths), self._create_context()
        with formats.use_workers_for_outputs(targets):
            files.write_atomically(
                {path: context.render_format(path.suffix.lower()) for path in targets}
            )
        return targets

    @property
    def _display_results(self) -> Results:
        return restyle_results(self.results, self.look)

    @cached_property
    def _rendered_charts(self) -> RenderedCharts:
        return render_charts(self._display_results)

    def _create_context(self) -> RenderContext:
        return RenderContext(self.results, self.look, lambda: self._rendered_charts)

    def to_html(self) -> str:
        """Render the report as HTML.

        Returns:
            One self-contained page, with the results embedded for `load_report`.

        Raises:
            OutputError: A custom template fails.
        """
        return self._create_context().render_format(".html").decode()

    def to_pdf(self) -> bytes:
        """Render the report as a PDF.

        Returns:
            A tagged PDF/A-3 file, with the results attached as results.json.

        Raises:
            OutputError: Pango is not installed, no installed font has a required character, or a
                custom template fails.
        """
        return self._create_context().render_format(".pdf")

    def to_json(self) -> str:
        """Serialize the report as JSON.

        Returns:
            The results, the style options and their SHA-256 digest, in the published schema.
        """
        return self._create_context().render_format(".json").decode()

    def to_email(self) -> EmailMessage:
        """Render the verdict and the main charts as an e-mail. Nothing is sent.

        Returns:
            A message without a sender or recipient, with the PDF attached. If the PDF cannot be
            rendered, the HTML page is attached instead and a warning is logged.

        Raises:
            OutputError: A custom template fails.
        """
        from .reporting.formats.mail import build_message

        return build_message(self._create_context())

    def assign(
        self,
        data: Any,
        *,
        id: str,
        rule: Literal["model", "short", "everybody"] | None = None,
        top: float | str | None = None,
        holdout: float | str | None = None,
        explore: float | str | None = None,
        exclude: Any = None,
        force: bool = False,
        fitted_on: Any = None,
        **dialect: str,
    ) -> pd.DataFrame:
        """Apply the report's policy to new rows, and return the campaign's list.

        Args:
            data: A path or frame with the report's score columns, or with its features if the
                report has a `model`.
            id: The column of `data` that identifies each row.
            rule: The policy to apply. None selects the recommended one.
            top: Treat this fraction or number of the best rows, whether or not they pay.
            holdout: Leave this fraction or number of the recommended rows untreated, for `review`.
            explore: Also treat this random fraction of the rows that are not recommended.
            exclude: A path or frame, or a list of them, whose column `id` has rows to leave alone.
            force: Go on although the decision is withheld, or a critical finding concerns the
                list. Every critical finding is issued as a `UserWarning`.
            fitted_on: The data of a saved report that was built with `fit=True`, from which its
                model is fitted again.
            **dialect: `encoding`, `separator` or `decimal`, if `data` is a text file.

        Returns:
            One row for each row of `data`, in the same order, with the columns `id`, "treatment"
            (what to send), "recommended", "expected_gain", "chance" and "report".

        Raises:
            UsageError: An option is unknown or invalid, or `holdout` leaves too few rows.
            InputError: The report has no policy, lacks the requested `rule` or forbids the list
                (see `force`), or `data` cannot be used.
        """
        check_option_names(dialect, " for assign", [Dialect])
        options = AssignOptions(
            rule=rule,
            top=top,
            holdout=holdout,
            explore=explore,
            exclude=exclude,
            force=force,
            fitted_on=fitted_on,
        )
        assignments = self._compute_assignments(data, id, parse_group(Dialect, dialect), options)
        for message in assignments.warnings:
            warnings.warn(message, stacklevel=2)
        frame: pd.DataFrame = assignments.table.to_pandas()
        return frame

    def _compute_assignments(
        self, data: Any, id_column: str, dialect: Dialect, options: AssignOptions
    ) -> Assignments:
        from .io.dask.cluster import run_with_stable_rows
        from .policy import assignment, safeguards

        safeguards.check_findings(self.results, options)  # raises before any slow refit
        model, predict = self.model, None
        if options.fitted_on is not None:
            from .pipeline.baseline_refit import refit_baseline

            model = refit_baseline(self.results, options.fitted_on)
        if model is not None:
            from .models.scoring import build_predictor

            predict = build_predictor(model, self.results)
        return run_with_stable_rows(
            lambda rows: assignment.assign_treatments(
                self.results, rows, id_column, dialect, options, predict
            ),
            data,
        )

    def review(
        self,
        sent: Any,
        outcomes: Any,
        *,
        id: str,
        absent_means: float | str | None = None,
        guardrail: str | Iterable[str] | None = None,
        previous: Any = None,
        **options: Any,
    ) -> Report:
        """Compare a finished campaign's realized gain with the gain that this report expected.

        Args:
            sent: The list that `assign` returned with a `holdout`, as a path or frame.
            outcomes: A path or frame with the outcome of each id.
            id: The column that joins `sent` and `outcomes`.
            absent_means: The outcome of an id that is missing from `outcomes`.
            guardrail: Columns of `outcomes` that must not rise. They are 0 for a missing id.
            previous: Earlier reviews, as paths or reports, to show with this one.
            **options: Style options, which default to this report's, and `encoding`, `separator`
                or `decimal` for `outcomes`.

        Returns:
            A new report on the campaign.

        Raises:
            UsageError: An option is unknown or invalid.
            InputError: This report has no policy, or `sent` or `outcomes` cannot be used.
        """
        from .pipeline.history import load_review_history
        from .pipeline.review import build_review_terms, compute_review

        check_option_names(options, " for review", [Dialect, ReportStyle])
        overrides = {name: value for name, value in options.items() if value is not None}
        title = self.look.title and f"Review: {self.look.title}"[:1_000]
        inherited = {name: getattr(self.look, name) for name in get_declared_options(ReportStyle)}
        look = parse_group(ReportStyle, inherited | {"title": title, "notes": None} | overrides)
        sources = ReviewHistoryOptions(previous=previous).previous
        terms = build_review_terms(self.results, self.look)
        review = compute_review(
            terms,
            sent,
            outcomes,
            overrides | {"id": id, "absent_means": absent_means, "guardrail": guardrail},
            self.results.provenance.get_data_dialect(),
            self._display_results.words.apply_style(look),
            load_review_history(sources, terms),
        )
        previous_paths = (source for source in sources if isinstance(source, Path))
        input_paths = (*self._input_paths, *review.input_paths, *previous_paths)
        return Report(review.results, look, input_paths)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The results as new DataFrames, by table name. A skipped part's table has no rows.

        Amounts are per row of the audience, and the `total_` columns match the page.
        """
        from .reporting.tables import build_tables

        return build_tables(hide_withheld_policy(self.results))

    @property
    def metrics(self) -> dict[str, float]:
        """The main estimates, under the keys of `uplift_metrics`. A withheld estimate is NaN.

        With several treatments, those keys hold the overall estimates, and each treatment adds
        keys such as "NAME/auuc".
        """
        from .reporting.tables import build_metrics

        return build_metrics(self.results)

    @property
    def charts(self) -> dict[str, alt.LayerChart | alt.ConcatChart]:
        """New Altair objects by chart name: a `ConcatChart` if there are several panels."""
        return {name: grid.to_altair() for name, grid in self._build_charts().items()}

    def _build_charts(self) -> dict[str, PanelGrid]:
        from .reporting.charts.registry import build_charts

        return {name: wide or grid for name, grid, wide in build_charts(self._display_results)}

    @render_workers.use_workers()
    def write_chart(self, name: str, path: str | os.PathLike[str]) -> Path:
        """Write one chart as an image.

        Args:
            name: A key of `charts`.
            path: The output file, with the suffix .svg or .png.

        Returns:
            The path written.

        Raises:
            UsageError: The report has no chart `name`, or `path` has another suffix.
            OutputError: `path` is unwritable or is an input of the report.
        """
        target, grids = expand_user_path(path), self._build_charts()
        if name not in grids:
            raise UsageError(f"This report has no chart {name!r}. Use one of: {', '.join(grids)}.")
        spec = grids[name].to_spec()
        files.check_output_paths([target], (".svg", ".png"), self._input_paths)
        if target.suffix.lower() == ".png":
            files.write_atomically({target: render_workers.call_renderer(svg.render_png, spec)})
        else:
            files.write_atomically(
                {target: render_workers.call_renderer(svg.render_svg, spec).encode()}
            )
        return target

    def _repr_html_(self) -> str:
        """Return the page in an iframe, which isolates its styles from the notebook."""
        title, page = html.escape(get_title(self.results, self.look)), html.escape(self.to_html())
        style = "width:100%;height:44rem;border:1px solid #ccc"
        return f'<iframe title="{title}" style="{style}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        answers = " ".join(f"{answer.question} {answer.short}" for answer in self.results.summary)
        return f"Report({answers!r})"
