"""Rendering the status page and the about page."""

import shlex
from base64 import b64encode
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemBytecodeCache
from markupsafe import Markup

from witness import __version__
from witness.core.jsontext import Json, indented
from witness.core.wording import counted
from witness.page import plot
from witness.system.clock import read_iso
from witness.system.templates import asset, policy_hash, templates_of

_LONGEST_TEXT = 2500  # an ML-DSA vkey fits
_SCRIPTS = ("values", "json", "keys", "heads", "evidence", "form")  # each uses only those before it
_PERIODS = {"day": 86400, "hour": 3600, "minute": 60}


def render(snapshot: Json, compiled: Path | None = None) -> str:
    """A snapshot with an `edition` gives the saved copy, whose links are files."""
    return _render("page.html", snapshot | {"saved": "edition" in snapshot, "script": _script()}, compiled)


def render_about(about: Json, compiled: Path | None = None, *, saved: bool = False) -> str:
    return _render("about.html", about | {"saved": saved}, compiled)


def _render(name: str, values: Json, compiled: Path | None) -> str:
    if compiled and not _environment().cache:
        _load_through(compiled)
    return _environment().get_template(name).render(values, style=_style(), policy=policy())


def _load_through(compiled: Path) -> None:
    """A private folder of compiled templates spares a short run a tenth of a second."""
    environment = _environment()
    environment.bytecode_cache = FileSystemBytecodeCache(str(compiled), f"{__version__}-%s")
    try:
        for name in environment.list_templates(["html"]):
            environment.get_template(name)
    finally:
        environment.bytecode_cache = None


@cache
def policy() -> str:
    """The Content-Security-Policy. It is in the page too, for hosts that set no headers."""
    style, script = policy_hash(_style()), policy_hash(_script())
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )


@cache
def _style() -> Markup:
    return asset("witness.page", "style.css")


@cache
def _script() -> Markup:
    """The same for every node, and holding no value of any, so that its hash in the policy says what it is."""
    return Markup("\n").join(asset("witness.page", f"check/{name}.js") for name in _SCRIPTS)


@cache
def _environment() -> Environment:
    environment = templates_of("witness.page", _LONGEST_TEXT)
    environment.filters |= {
        "counted": counted,
        "number": "{:,}".format,
        "duration": plot.duration,
        "period": _period,
        "plot": plot.draw,
        "when": _when,
        "download": _download,
        "word": shlex.quote,
    }
    return environment


def _when(time: str | None) -> Markup:
    """Never how long ago, since a page is read for longer than that stays true."""
    if time is None:
        return Markup("never")
    return Markup('<time datetime="{}">{}</time>').format(time, plot.moment(read_iso(time, "a time")))


def _period(seconds: float) -> str:
    """To follow "every". It is a promise, so it is not rounded."""
    unit = next((unit for unit, length in _PERIODS.items() if seconds % length == 0), "second")
    count = seconds / _PERIODS.get(unit, 1)
    return unit if count == 1 else f"{count:g} {unit}s"


def _download(evidence: Json) -> Markup:
    """The file travels inside the page, so it can be saved from any copy."""
    return Markup("data:application/json;base64,") + b64encode(indented(evidence)).decode()
