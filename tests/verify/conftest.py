import pytest

from tests.support.citizens import DayFiles, Feed, Scene


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


@pytest.fixture
def feed(tmp_path):
    return Feed(tmp_path / "feed.jsonl")


@pytest.fixture
def days(tmp_path):
    return DayFiles(tmp_path / "public" / "registry.example")
