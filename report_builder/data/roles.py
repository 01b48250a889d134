"""Column roles: the column names in the options, resolved against a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..config.parsers import TreatmentValue, parse_names
from ..config.settings import Settings
from ..errors import InputError, UsageError
from ..formatting import quoted
from ..io.categories import get_category_key
from ..io.parsing.inference import ColumnType
from ..io.table import Chunk, ReadRequest, Table
from .unassigned_columns import infer_id_type, select_unassigned_columns

# A treatment (None for all) with a constant or a column name.
TreatmentPrice = tuple[str | None, float | str]
DEFAULT_CONTROL_KEYS = frozenset({"0", "control"})
_BOOLEAN_KEYS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def normalize_boolean_key(key: str) -> str:
    return _BOOLEAN_KEYS.get(key, key)


def get_group_key(value: object) -> str:
    """Return the key that identifies the group or class `value`, however it is written."""
    return normalize_boolean_key(get_category_key(value))


@dataclass(frozen=True)
class Roles:
    """The columns of a table, by their role in the analysis."""

    treatment: str
    outcome: str
    positive_class: str | None
    control_keys: frozenset[str]
    effects: tuple[TreatmentValue, ...]
    rivals: tuple[TreatmentValue, ...]
    propensity_columns: tuple[TreatmentValue, ...]
    propensity_constants: tuple[TreatmentValue, ...]
    cluster: str | None
    features: dict[str, ColumnType]
    value: float | str | None
    costs: tuple[TreatmentPrice, ...]
    outcome_costs: tuple[TreatmentPrice, ...]
    secondary_outcomes: tuple[str, ...]  # secondary outcomes, then the guardrails
    guardrails: tuple[str, ...]
    ratios: dict[str, tuple[str, str]]  # name -> the columns of numerator and denominator
    is_capped: bool
    breakdowns: dict[str, ColumnType]
    weight: str | None
    count: str | None
    unit_id: str | None
    ignored: frozenset[str]
    # --id, and columns that no option names, which may show that assignment was not as assumed.
    unassigned: dict[str, ColumnType] = field(default_factory=dict)
    is_cluster_detected: bool = False  # found in the data, and not set by --cluster

    @staticmethod
    def from_settings(table: Table, settings: Settings) -> Roles:
        """Resolve the names in `settings` against the columns of `table`."""
        propensities = [split_treatment_value(entry, table) for entry in settings.propensity]
        constants = tuple(entry for entry in propensities if _is_probability(entry.value, table))
        outcome, *secondary = dict.fromkeys(
            table.resolve_column(name, "--outcome") for name in settings.outcome
        )
        guardrails = _resolve_column_list(table, settings.guardrail, "--guardrail")
        features, breakdowns = _resolve_features_and_breakdowns(table, settings)
        roles = Roles(
            treatment=table.resolve_column(settings.treatment, "--treatment"),
            outcome=outcome,
            positive_class=settings.positive_class and get_group_key(settings.positive_class),
            control_keys=(
                DEFAULT_CONTROL_KEYS
                if settings.control is None
                else frozenset({get_group_key(settings.control)})
            ),
            effects=_resolve_columns(table, settings.effect, "--effect"),
            rivals=_resolve_columns(table, settings.rival, "--rival"),
            propensity_columns=_resolve_columns(
                table, [entry for entry in propensities if entry not in constants], "--propensity"
            ),
            propensity_constants=constants,
            cluster=settings.cluster and table.resolve_column(settings.cluster, "--cluster"),
            features=features,
            value=settings.value and _resolve_price(table, settings.value, "--value"),
            costs=_resolve_prices(table, settings.cost, "--cost"),
            outcome_costs=_resolve_prices(table, settings.cost_per_outcome, "--cost-per-outcome"),
            secondary_outcomes=(
                *(name for name in secondary if name not in guardrails),
                *guardrails,
            ),
            guardrails=guardrails,
            ratios=_resolve_ratios(table, settings.ratio),
            is_capped=settings.cap is not None,
            breakdowns=breakdowns,
            weight=settings.weight and table.resolve_column(settings.weight, "--weight"),
            count=settings.count and table.resolve_column(settings.count, "--count"),
            unit_id=settings.id and table.resolve_column(settings.id, "--id"),
            ignored=frozenset(table.resolve_column(name, "--ignore") for name in settings.ignore),
        )
        roles._check_conflicts()
        assigned = replace(roles, breakdowns={}).build_request().columns  # --by adjusts for nothing
        unassigned = select_unassigned_columns(
            table, roles.treatment, {*assigned, *roles.ignored}, keep_all_codes=bool(roles.weight)
        )
        if roles.unit_id:
            unassigned[roles.unit_id] = infer_id_type(table, roles.unit_id)
        return replace(roles, unassigned=unassigned)

    def with_detected_cluster(self, column: str) -> Roles:
        """Return these roles with `column`, which identifies units, as the cluster."""
        roles = replace(self, cluster=column, is_cluster_detected=True)
        if column != self.outcome:  # which identifies copies of a row
            roles._check_conflicts()
        return roles

    def _check_conflicts(self) -> None:
        """Raise `UsageError` if a column has two incompatible roles."""
        if self.treatment == self.outcome:
            raise UsageError(f"{self.outcome!r} is both --treatment and --outcome. Change one.")
        reserved = {self.treatment: "the treatment", self.outcome: "the outcome"}
        for column in self.secondary_outcomes:
            if role := reserved.get(column):
                option = "--guardrail" if column in self.guardrails else "--outcome"
                raise UsageError(f"{column!r} is {role} already. Remove it from {option}.")
            reserved[column] = "a guardrail" if column in self.guardrails else "an outcome"
        for name, parts in self.ratios.items():
            if name in reserved:
                raise UsageError(f"{name!r} is {reserved[name]} already. Rename it in --ratio.")
            if self.treatment in parts:
                raise UsageError(f"{self.treatment!r} is the treatment. Remove it from --ratio.")
        # A denominator may be known before treatment, as a store's floor area is.
        reserved = {top: "the numerator of a ratio" for top, _ in self.ratios.values()} | reserved
        columns_by_option = {
            "--features": self.features,
            "--effect": [entry.value for entry in self.effects],
            "--rival": [entry.value for entry in self.rivals],
            "--cluster": [self.cluster],
            "--value": [self.value],
            "--cost": self.cost_columns,
            "--by": self.breakdowns,
            "--weight": [self.weight],
            "--count": [self.count],
            "--id": [self.unit_id],
        }
        for option, columns in columns_by_option.items():
            for column, role in reserved.items():
                if column in columns:
                    raise UsageError(
                        f"{column!r} is {role}, so it cannot also be in {option}. "
                        f"Remove it from {option}."
                    )
        if self.cluster in self.breakdowns:
            raise UsageError(
                f"{self.cluster!r} is the cluster id, so each --by group has no standard error "
                "and would name a cluster. Pass a coarser column to --by."
            )
        if self.count and self.count in (self.weight, *self.features, *self.breakdowns):
            raise UsageError(
                f"{self.count!r} is --count, so it cannot also be in --weight, --features or --by. "
                "Remove it from there."
            )
        for role, columns in (("price", self.price_columns), ("weight", [self.weight])):
            if conflicts := self.score_columns.intersection(columns):
                raise UsageError(
                    f"{min(conflicts)!r} is both a score and a {role}. Copy it to a new column."
                )

    @property
    def raw_outcomes(self) -> tuple[str, ...]:
        """The outcomes that batches hold untransformed: the secondary ones, and any to cap."""
        return (self.outcome,) * (
            self.is_capped and self.positive_class is None
        ) + self.secondary_outcomes

    @property
    def summed_outcomes(self) -> tuple[str, ...]:
        """The secondary outcomes, then the other columns of the ratios."""
        ratio_columns = (column for columns in self.ratios.values() for column in columns)
        return tuple(dict.fromkeys((*self.secondary_outcomes, *ratio_columns)))

    @property
    def outcome_type(self) -> ColumnType:
        return "number" if self.positive_class is None else "label"

    @property
    def score_columns(self) -> set[str]:
        return {entry.value for entry in (*self.effects, *self.rivals)}

    @property
    def cost_columns(self) -> list[str]:
        return [cost for _, cost in (*self.costs, *self.outcome_costs) if isinstance(cost, str)]

    @property
    def price_columns(self) -> list[str]:
        return [price for price in (self.value, *self.cost_columns) if isinstance(price, str)]

    def get_required_columns(self) -> dict[str, frozenset[str] | None]:
        """Map each numeric non-feature column to the groups that require it (None for all)."""
        required: dict[str, frozenset[str] | None] = {}
        for treatment, column in (*self.effects, *self.rivals):
            groups = required.get(column, self.control_keys)
            required[column] = (
                None if treatment is None or groups is None else groups | {get_group_key(treatment)}
            )
        propensities = (entry.value for entry in self.propensity_columns)
        multipliers = filter(None, (self.weight, self.count))
        return required | dict.fromkeys(
            (
                *propensities,
                *self.price_columns,
                *self.raw_outcomes,
                *self.summed_outcomes,
                *multipliers,
            )
        )

    def build_request(
        self, with_features: bool = True, with_unassigned: bool = False
    ) -> ReadRequest:
        """Return the columns to read for these roles."""
        unassigned = self.unassigned if with_unassigned else {}
        request = build_column_request(
            [
                (self.treatment, "label"),
                (self.outcome, self.outcome_type),
                *((column, "number") for column in self.get_required_columns()),
                *((column, "label") for column in [self.cluster] if column),
                *self.breakdowns.items(),
                *(self.features.items() if with_features else ()),
                *unassigned.items(),
            ]
        )
        local = frozenset(self.breakdowns)
        return replace(request, lenient=frozenset(unassigned) - local, local_time=local)


def build_column_request(
    columns: Sequence[tuple[str, ColumnType]], lenient: Iterable[str] = ()
) -> ReadRequest:
    """Return the request that reads `columns`, given as (name, column type)."""

    def select(*types: ColumnType) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for name, column_type in columns if column_type in types))

    return ReadRequest(
        select("number"), select("date", "duration"), select("label"), frozenset(lenient)
    )


class ColumnAliases:
    """A map from the names in `request` to those of `table`, which may differ in case or spaces."""

    def __init__(self, table: Table, request: ReadRequest, option: str) -> None:
        names_by_type = (request.numbers, request.dates, request.labels)
        self._request = request
        self._aliases = {
            name: table.resolve_column(name, option) for names in names_by_type for name in names
        }
        numbers, dates, labels = (
            tuple(dict.fromkeys(self._aliases[name] for name in names)) for names in names_by_type
        )
        lenient, local = (
            frozenset(alias for name, alias in self._aliases.items() if name in names)
            for names in (request.lenient, request.local_time)
        )
        self.table_request = ReadRequest(numbers, dates, labels, lenient, local)

    def restore_names(self, chunk: Chunk) -> Chunk:
        """Rename the columns of `chunk`, read with `table_request`, to the requested names."""
        request, aliases = self._request, self._aliases
        numbers = {name: chunk.numbers[aliases[name]] for name in request.numbers + request.dates}
        labels = {name: chunk.labels[aliases[name]] for name in request.labels}
        return Chunk(chunk.start, chunk.row_count, numbers, labels)


def split_treatment_value(entry: TreatmentValue, table: Table) -> TreatmentValue:
    """Split TREATMENT=VALUE in `entry`. Either side may itself contain an equals sign."""
    text = entry.value
    if entry.treatment is not None or "=" not in text or table.has_column(text):
        return entry
    indices = [index for index, character in enumerate(text) if character == "="]
    split_index = next(
        (index for index in indices if table.has_column(text[index + 1 :])), indices[-1]
    )
    return TreatmentValue(text[:split_index], text[split_index + 1 :])


def _resolve_columns(
    table: Table, entries: Iterable[TreatmentValue], option: str
) -> tuple[TreatmentValue, ...]:
    pairs = (split_treatment_value(entry, table) for entry in entries)
    return tuple(
        TreatmentValue(treatment, table.resolve_column(name, option)) for treatment, name in pairs
    )


def _resolve_ratios(table: Table, entries: Iterable[TreatmentValue]) -> dict[str, tuple[str, str]]:
    """Split each quotient at a slash. Either column may itself contain one."""
    ratios = {}
    for name, text in entries:
        splits = [
            (text[:index], text[index + 1 :]) for index in range(len(text)) if text[index] == "/"
        ]
        parts = max(splits, key=lambda parts: sum(map(table.has_column, parts)))
        numerator, denominator = (table.resolve_column(part, "--ratio") for part in parts)
        if name in ratios:
            raise UsageError(f"--ratio defines {name!r} twice. Give each ratio its own name.")
        if numerator == denominator:
            raise UsageError(f"--ratio divides {numerator!r} by itself. Name two columns.")
        ratios[str(name)] = numerator, denominator
    return ratios


def _resolve_price(table: Table, price: float | str, option: str) -> float | str:
    try:
        return float(price)
    except ValueError:
        return table.resolve_column(price, option)


def _resolve_prices(
    table: Table, entries: Iterable[TreatmentValue], option: str
) -> tuple[TreatmentPrice, ...]:
    return tuple((treatment, _resolve_price(table, text, option)) for treatment, text in entries)


def _is_probability(text: str, table: Table) -> bool:
    """Return whether the --propensity value `text` is a constant, as opposed to a column."""
    try:
        is_in_range = 0 < float(text) < 1
    except ValueError:
        return False
    if not (is_in_range or table.has_column(text)):
        raise UsageError(f"--propensity must be a probability in (0, 1) or a column, got {text}.")
    return is_in_range


def _resolve_column_list(table: Table, values: Iterable[str], option: str) -> tuple[str, ...]:
    """Resolve `values`. One that is not a column name is split at its commas."""
    names = (
        name
        for value in values
        for name in ([value] if table.has_column(value) else parse_names(value))
    )
    return tuple(dict.fromkeys(table.resolve_column(name, option) for name in names))


def _resolve_features_and_breakdowns(
    table: Table, settings: Settings
) -> list[dict[str, ColumnType]]:
    """Return the column types of --features, and those of --by."""
    features = [table.resolve_column(name, "--features") for name in settings.features]
    breakdowns = _resolve_column_list(table, settings.by, "--by")
    categorical = {table.resolve_column(name, "--categorical") for name in settings.categorical}
    if unused := categorical.difference(features, breakdowns):
        raise UsageError(f"{min(unused)!r} is only in --categorical. Add it to --features or --by.")
    return [
        {
            column: "label" if column in categorical else table.infer_column_type(column)
            for column in columns
        }
        for columns in (features, breakdowns)
    ]


def group_by_treatment[T](
    entries: Iterable[tuple[str | None, T]], names: Mapping[str, str], option: str, shared: bool
) -> list[list[T]]:
    """Return the values of `option` for each treatment in `names` (group key -> display name).

    If `shared`, an entry that names no treatment applies to all of them.
    """
    values_by_key: dict[str, list[T]] = {key: [] for key in names}
    choices = quoted(names.values(), len(names), "")
    for treatment, value in entries:
        if treatment is None and len(names) > 1 and not shared:
            example = f"{next(iter(names.values()))}={value}"
            raise InputError(
                f"The data has {len(names)} treatments ({choices}), and {option} {value!r} "
                f"names none of them. Pass one value per treatment, as in {option} {example!r}."
            )
        if treatment is not None and get_group_key(treatment) not in names:
            raise InputError(
                f"{option} names {treatment!r}, which is not a treatment. Use one of: {choices}."
            )
        for key in names if treatment is None else [get_group_key(treatment)]:
            values_by_key[key].append(value)
    return list(values_by_key.values())


def get_one_per_treatment[T](
    entries: Iterable[tuple[str | None, T]], names: Mapping[str, str], option: str, shared: bool
) -> list[T | None]:
    """Return each treatment's only value of `option`, or None. See `group_by_treatment`."""
    value_lists = group_by_treatment(entries, names, option, shared)
    for name, values in zip(names.values(), value_lists, strict=True):
        if len(set(values)) > 1:
            raise UsageError(f"{option} is given {len(values)} times for {name!r}. Keep one.")
    return [values[0] if values else None for values in value_lists]
