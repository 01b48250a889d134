"""Option descriptors. One declaration gives an option's flag, help, parser and types.

These are not pydantic models for two reasons. Importing pydantic and building the models doubles
the run time of `causal-report --help`. And a pydantic field has one type, whereas an option has an
accepted type for the signature of `build_report` and a parsed type for the attribute.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, cast, get_args, get_origin

from ..errors import UsageError


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(eq=False)
class Option[Accepted, Parsed]:
    """A dataclass field that parses a value of type `Accepted`, and stores it as `Parsed`.

    Assigning None selects `default`. An option with an empty `metavar` is a boolean flag.
    """

    parse: Callable[[Any], Any]
    metavar: str
    help: str
    default: Any = None

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, group: object, owner: type) -> Parsed:
        return cast(Parsed, None if group is None else vars(group)[self.name])

    def __set__(self, group: object, raw_value: Accepted | None) -> None:
        is_default = raw_value is None or raw_value is self.default
        try:
            vars(group)[self.name] = self.default if is_default else self.parse(raw_value)
        except ValueError as error:
            actual = re.sub(r"\s+", " ", repr(raw_value))[:80]
            raise UsageError(f"{format_flag(self.name)} takes {error}, but got {actual}.") from None


def get_declared_options(*groups: type) -> dict[str, Option[Any, Any]]:
    """Return the options of the dataclasses `groups`, by name."""
    return {field.name: vars(group)[field.name] for group in groups for field in fields(group)}


def with_signature[**Parameters, Result](
    arguments: Callable[Parameters, Any],
) -> Callable[[Callable[..., Result]], Callable[Parameters, Result]]:
    """Return a decorator that gives a function of `**options` the signature of `arguments`."""

    def decorate(function: Callable[..., Result]) -> Callable[Parameters, Result]:
        parameters = [
            parameter.replace(annotation=get_args(parameter.annotation)[0])
            if get_origin(parameter.annotation) is Option
            else parameter
            for parameter in inspect.signature(arguments).parameters.values()
        ]
        vars(function)["__signature__"] = inspect.signature(function).replace(parameters=parameters)
        return function

    return decorate
