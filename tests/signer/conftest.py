from itertools import count

import pytest

from tests.signer.host import POLLS, Host


@pytest.fixture
def new(tmp_path):
    """Makes a host whose store is the original, as after `witness init`. All have the same key."""
    numbers = count()

    async def make(*parts, **options):
        host = Host(tmp_path / f"host{next(numbers)}", parts or (POLLS,), **options).open()
        await host.custodian.start()
        await host.adopt()
        return host

    return make


@pytest.fixture
async def host(new):
    return await new()
