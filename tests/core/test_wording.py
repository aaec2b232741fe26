import pytest

from witness.core.wording import counted


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((0, "log"), "0 logs"),
        ((1, "log"), "1 log"),
        ((1200, "log"), "1,200 logs"),
        ((1, "leaf is", "leaves are"), "1 leaf is"),
        ((2, "leaf is", "leaves are"), "2 leaves are"),
    ],
)
def test_a_noun_agrees_with_its_number(words, said):
    assert counted(*words) == said
