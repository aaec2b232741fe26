import re
import shlex

from tests.support.command import witness
from tests.support.outside import ROOT

PAGE = (ROOT / "docs/registry/registries.md").read_text()


def test_the_first_commands_and_the_python_example_run(stage, monkeypatch, capsys):
    monkeypatch.chdir(stage.folder)
    stage.policy(), stage.policy(sources=False), stage.all_sign()
    for start in ("collect --policy policy.toml --out", "verify --policy users.toml"):
        result = witness(*shlex.split(re.search(rf"(?m)^witness ({start}.*)", PAGE)[1]))
        assert result.code == 0 and "VERDICT: witnessed" in result.out
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], {})
    assert (
        capsys.readouterr().out == "identity_events witnessed 5 [('north', 0), ('south', 0), ('west', 0)]\n"
    )
