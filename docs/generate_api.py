"""Write api.md from the docstrings of the public API: python docs/generate_api.py"""

import dataclasses
import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path

import report_builder

OUTPUT_PATH = Path(__file__).with_name("api.md")
HEADER = """# API reference

<!-- Generated from the docstrings by docs/generate_api.py. Edit those, and run it again. -->

Import every name from `report_builder`. For a first example, see the [tutorial](tutorial.md)."""
LIST_SECTIONS = ("Args", "Attributes", "Raises")


def format_paragraph(paragraph: str) -> str:
    """Convert one paragraph or section of a Google-style docstring to Markdown."""
    if paragraph.startswith(" "):
        return f"```python\n{textwrap.dedent(paragraph)}\n```"
    if not (section := re.fullmatch(r"(\w+):\n( .*)", paragraph, re.DOTALL)):
        return paragraph
    title, body = section[1], textwrap.dedent(section[2])
    if title in LIST_SECTIONS:
        body = re.sub(r"(?m)^(\S.*?):", r"- `\1`:", re.sub(r"\n +", " ", body))
    elif title.startswith("Example"):
        body = f"```python\n{body}\n```"
    return f"**{title}**\n\n{body}"


def format_docstring(member: object) -> str:
    docstring = inspect.cleandoc(member.__doc__ or "")
    # A blank line inside an indented block does not end the block.
    sections = re.split(r"\n\n(?=\S)|(?<=:)\n\n", docstring)
    return "\n\n".join(map(format_paragraph, sections))


def get_parameters(function: object) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function, annotation_format=Format.STRING).parameters)


def get_options(function: object) -> dict[str, object]:
    """Return the option descriptors in the signature of `function`, by name.

    A descriptor is found on the dataclass that declares it, so this needs no internal import.
    """
    return {
        name: option
        for group in vars(inspect.getmodule(function)).values()
        if isinstance(group, type) and dataclasses.is_dataclass(group)
        for base in group.__mro__
        for name, option in vars(base).items()
        if hasattr(option, "metavar") and name in get_parameters(function)
    }


def format_signature(name: str, function: object) -> str:
    """Return the signature without annotations, whose text differs between Python versions."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in get_parameters(function).values()
        if parameter.name != "self"
    ]
    return f"```python\n{name}{inspect.Signature(parameters)}\n```"


def generate_option_table(function: object) -> Iterator[str]:
    options = get_options(function)
    yield "| option | command line | meaning |\n|---|---|---|"
    for name in filter(options.__contains__, get_parameters(function)):
        flag = f"--{name.replace('_', '-')} {options[name].metavar}".strip()
        cells = (f"`{name}`", f"`{flag}`", options[name].help)
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def generate_class_blocks(name: str, cls: type) -> Iterator[str]:
    if issubclass(cls, Exception):
        yield "Subclass of " + " and ".join(f"`{base.__name__}`" for base in cls.__bases__) + "."
    # A dataclass without a docstring gets its signature as one.
    if not (cls.__doc__ or "").startswith(f"{name}("):
        yield format_docstring(cls)
    if dataclasses.is_dataclass(cls) and "Attributes:" not in cls.__doc__:
        yield "Fields: " + ", ".join(f"`{field.name}`" for field in dataclasses.fields(cls)) + "."
    for member_name, member in vars(cls).items():
        is_method = inspect.isfunction(member)
        is_documented = (is_method or isinstance(member, property)) and member.__doc__
        if is_documented and not member_name.startswith("_"):
            yield f"### `{name}.{member_name}`"
            if is_method:
                yield format_signature(member_name, member)
            yield format_docstring(member)


def generate_blocks() -> Iterator[str]:
    # Functions first, then classes, then exceptions.
    names = sorted(report_builder.__all__, key=lambda name: (name[0].isupper(), "Error" in name))
    yield HEADER
    yield " · ".join(f"[`{name}`](#{name.lower()})" for name in names)
    for name in names:
        member = getattr(report_builder, name)
        yield f"## `{name}`"
        if isinstance(member, type):
            yield from generate_class_blocks(name, member)
        elif member is report_builder.build_report:
            keywords = "model=None, outcome_model=None, propensity_model=None, config=None"
            yield f"```python\n{name}(data, *, {keywords}, **options)\n```"
            yield format_docstring(member)
            yield "### Options"
            yield "\n".join(generate_option_table(member))
        else:
            if inspect.isfunction(member):
                yield format_signature(name, member)
            yield format_docstring(member)


def render_reference() -> str:
    return "\n\n".join(filter(None, generate_blocks())) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_reference(), encoding="utf-8")
