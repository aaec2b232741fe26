"""The manual's pages, as the steps that a reader takes, and the comparison of shown output with real output.

    <!-- given: a witness -->      calls `Scenes.a_witness`: what the reader has already, or what others do
    ```toml file=policy.toml       is saved under that name; `append=` adds to a file
    ```console                     is run. A command exits 0, unless it ends with `# exits N`
    ```sh                          cannot be run here, and shows no output

In shown output, `...` stands for the rest of a line or, on a line of its own, for any number of lines.
"""

import re
from dataclasses import dataclass

from tests.support.outside import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_PART = re.compile(r"^<!-- given: (.*?) -->$|^```(\w*) ?([^\n]*)\n(.*?)^```$", re.S | re.M)
_COMMAND = re.compile(
    r"^\$ ((?:[^\n]*<<'END'\n.*?^END$)|(?:[^\n]*[\\|]\n)*[^\n]*)\n(.*?)(?=^\$ |\Z)", re.S | re.M
)

# What differs from run to run. A later command may quote one of the first three, as a reader would paste it.
_NAMES = (
    r"(?<![\w-])[0-9a-f]{10,}(?![\w-])",
    r"(?<![\w-])[\w-]{43}(?![\w-])",
    r"\+[0-9a-f]{8}\+[\w+/=]{44,}",
)
_OTHERS = (
    r"(?<![\w-])[\w-]{86}(?![\w-])",
    r"(?<=-)[0-9a-f]{16}\b",
    r"(?<=witness-demo-)\w+",
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?)?",
    r"\d\d:\d\d:\d\d(?:\.\d+)?",
    r"\b\d+(?:ms|s|m) ago|just now",
    r"[\d,]+(?= bytes)",
)
_KINDS = (*_NAMES, *_OTHERS)
_TOKEN = re.compile(
    "|".join([*(f"({kind})" for kind in _KINDS), r"^\.\.\.\n", r"\.\.\.$", " +", "(?s:.)"]), re.M
)


@dataclass
class Given:
    scene: str


@dataclass
class File:
    name: str
    text: str
    append: bool


@dataclass
class Command:
    text: str
    output: str
    span: tuple[int, int]  # of the output, in the page

    @property
    def code(self):
        stated = re.search(r"# exits (\d+)", self.text)
        return int(stated[1]) if stated else 0


def blocks(page, *languages):
    return [part[4] for part in _PART.finditer(page.read_text()) if part[2] in languages]


def steps(page):
    for part in _PART.finditer(page.read_text()):
        if part[1]:
            yield Given(part[1].replace(" ", "_"))
        elif saved := re.search(r"(file|append)=(\S+)", part[3]):
            yield File(saved[2], part[4], saved[1] == "append")
        elif part[2] == "console":
            assert part[4].startswith("$ "), part[4]
            for found in _COMMAND.finditer(part[4]):
                yield Command(found[1], found[2], tuple(part.start(4) + at for at in found.span(2)))


def shell_text(page):
    """Every command on the page, whether it is run or not, in order."""
    texts = [
        part[4] if part[2] == "sh" else "\n".join(found[1] for found in _COMMAND.finditer(part[4]))
        for part in _PART.finditer(page.read_text())
        if part[2] in ("sh", "console")
    ]
    return "\n".join(texts).replace("\\\n", " ")


def undefined(shell):
    """The variables that are used before they are set, and words in capitals that a reader would have to guess."""
    shell = re.sub(r"(?ms)<<'END'\n.*?^END$|'[^'\n]*'|(?:^| )#[^\n]*", " ", shell)
    known, missing = {"HOME", "PWD"}, []
    for used, assigned, placeholder in re.findall(r"\$\{?(\w+)|\b(\w+)=|(?<!\S)([A-Z][A-Z_]+)(?!\S)", shell):
        known.add(assigned)
        missing += [name for name in (used, placeholder) if name and (placeholder or name not in known)]
    return missing


def compare(shown, real):
    """None if they differ. Otherwise the real key or id for each one that is shown."""
    pattern, names = "", []
    for token in _TOKEN.finditer(shown):
        if token.lastindex:
            is_name = token.lastindex <= len(_NAMES)
            pattern += f"({'' if is_name else '?:'}{_KINDS[token.lastindex - 1]})"
            names += [token[0]] * is_name
        else:
            special = {"...\n": r"(?:.*\n)*?", "...": ".*"}
            pattern += " +" if token[0].startswith(" ") else special.get(token[0], re.escape(token[0]))
    found = re.fullmatch(pattern, real)
    return found and dict(zip(names, found.groups(), strict=True))
