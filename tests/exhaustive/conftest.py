import gc

import pytest

from tests.exhaustive.histories import EXHAUSTIVE


@pytest.fixture
def report(request, capsys):
    """Prints how much was explored, under WITNESS_EXHAUSTIVE=1."""

    def say(text):
        if EXHAUSTIVE:
            with capsys.disabled():
                print(f"\n{request.node.name}: {text}")

    return say


@pytest.fixture(autouse=True)
def no_collection():
    """A search keeps all that it makes, so looking for garbage during one only slows it."""
    gc.disable()
    yield
    gc.enable()
