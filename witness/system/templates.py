"""Jinja for pages. Every value is escaped and made printable on its way in, so others' text stays text."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from markupsafe import Markup

from witness.core.encoding import printable


def templates_of(package: str, longest_text: int) -> Environment:
    @pass_context  # which keeps Jinja from applying it to the templates' own text
    def as_text(_: object, value: object) -> object:
        is_text = isinstance(value, str) and not isinstance(value, Markup)
        return printable(value, longest_text) if is_text else value

    return Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def asset(package: str, name: str) -> Markup:
    """A style sheet or a script among the templates, to be put into a page as it is."""
    return Markup((files(package) / "templates" / name).read_text("utf-8"))


def policy_hash(inline: str) -> str:
    """By which a Content-Security-Policy allows that style sheet or script."""
    return b64encode(sha256(inline.encode()).digest()).decode()
