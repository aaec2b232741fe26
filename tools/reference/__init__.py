"""The reference pages that are generated from the code. `make docs` writes them."""

from pathlib import Path

from tools.reference import commands, configuration

FOLDER = Path(__file__).parents[2] / "docs" / "reference"


def pages() -> dict[Path, str]:
    """Each page's text. Raises `ValueError` for anything that lacks a description."""
    return {FOLDER / "commands.md": commands.page(), FOLDER / "configuration.md": configuration.page()}
