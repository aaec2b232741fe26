"""The files that set-up commands write. Each is valid as it stands, with example values."""

import re
from collections.abc import Mapping
from importlib.resources import files

from witness.config.append import settings

EXAMPLE_HOST = "witness.example.org"


def template(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def configuration(name: str, node: Mapping[str, object], watched: str) -> str:
    """That template, with `node` in its `[node]`, and `watched` for its registry. None removes a setting."""
    head, tail = re.split(r"\n\[\[registry]]\n(?:.+\n)+", template(name))
    for key, value in node.items():
        line = "".join(f"{setting}\n" for setting in settings({key: value}))
        old = re.search(rf"(?m)^{key} = .*\n", head)
        head = head.replace(old[0], line) if old else head + line
    return head + watched + tail
