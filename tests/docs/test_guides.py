"""Every `console` block of the manual is run, and must print what the page shows.

`WITNESS_REWRITE_DOCS=1 pytest tests/docs/test_guides.py` puts the real output in the place of any that differs.
"""

import os

import pytest

from tests.docs.internet import Internet
from tests.docs.pages import PAGES, File, Given, blocks, compare, steps, undefined
from tests.docs.scenes import Scenes
from tests.docs.terminal import Terminal
from tests.support.outside import ROOT


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: str(page.relative_to(ROOT))
)
def test_the_commands_print_what_is_shown(page, witnesses, tmp_path):
    internet = Internet(tmp_path)
    terminal = Terminal(tmp_path / "home", witnesses.enter_context(internet.running()))
    scenes, wrong = Scenes(witnesses, internet, terminal), []
    for step in steps(page):
        if isinstance(step, Given):
            getattr(scenes, step.scene)()
        elif isinstance(step, File):
            terminal.save(step.name, step.text, step.append)
        else:
            code, output = terminal.run(step.text)
            if (names := compare(step.output, output)) is None or code != step.code:
                wrong.append((step, code, output))
            terminal.stand_ins |= {shown: real for shown, real in (names or {}).items() if shown != real}

    if os.environ.get("WITNESS_REWRITE_DOCS"):
        text = page.read_text()
        for step, _, output in reversed(wrong):
            text = text[: step.span[0]] + output + text[step.span[1] :]
        page.write_text(text)
    assert not wrong, "\n".join(f"$ {step.text}\n{output}(exit {code})" for step, code, output in wrong)
    assert internet.refused == []


@pytest.mark.parametrize(
    ("shown", "real", "same"),
    [
        ("size 4, root 720ff85f01a1\n", "size 4, root 0de12979edf9\n", True),
        ("at 2026-12-30T02:41:40.060Z,  3s ago\n", "at 2027-01-01T00:00:00.000Z, 120ms ago\n", True),
        ("first\n...\nlast ...\n", "first\nsecond\nthird\nlast of all\n", True),
        ("size 4\n", "size 5\n", False),
        ("root 720ff85f01a1\n", "root unknown\n", False),
        ("agrees\n", "agrees\nbut not compared\n", False),
        ("first ...\n", "first line\nsecond\n", False),
        ("", "a warning\n", False),
    ],
)
def test_only_keys_hashes_and_times_may_vary(shown, real, same):
    assert (compare(shown, real) is not None) == same


def test_a_variable_counts_as_defined_only_after_it_is_set():
    assert undefined('witness verify --witness "$DAY_FILES/x" --key ${KEY}\nKEY=a') == ["DAY_FILES", "KEY"]
    assert undefined("witness incidents show ID") == ["ID"]
    assert undefined("KEY=a\nwitness verify --key $KEY  # not $THIS\necho '$NOR_THIS'") == []
