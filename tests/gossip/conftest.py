import pytest


@pytest.fixture
def registry(world):
    """The world's registry, with five rows."""
    world.registry.grow(5)
    return world.registry
