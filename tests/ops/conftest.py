import pytest

from tests.ops.support import Receiver


@pytest.fixture
def hook(world):
    """What answers at the webhook of `HOOK`."""
    world.registry.grow(4)
    world.hosts["https://hook.example"] = Receiver()
    return world.hosts["https://hook.example"]
