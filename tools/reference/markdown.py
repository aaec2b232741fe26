"""Turning descriptions into Markdown."""

import inspect
import re
from pathlib import Path

import jinja2


def paragraphs(text: str | None, owner: str) -> list[str]:
    """Each on one line, but for the items of a list and for what click's `\\b` keeps as it is."""
    if not text or not text.strip():
        raise ValueError(f"{owner} has no description")
    return [
        f"```text\n{block[2:]}\n```" if block.startswith("\b\n") else re.sub(r"\n(?!- ) *", " ", block)
        for block in inspect.cleandoc(text).split("\n\n")
    ]


def split_default(text: str) -> tuple[str, str]:
    """A default that is no plain value is given in a last sentence, which begins "Default: "."""
    description, _, default = text.partition("Default: ")
    return description.strip(), default.removesuffix(".")


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["cell"] = lambda text: text.replace("|", r"\|")
    return environment.get_template(template).render(values)
