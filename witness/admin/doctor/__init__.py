"""Checking a set-up for `witness doctor`. It signs no head, publishes nothing and sends no alert."""

from pathlib import Path

from witness.admin.doctor import clone, local, remote, stored
from witness.admin.doctor.results import AREAS, Result
from witness.config.schema import Config
from witness.system.clock import Clock
from witness.system.http import Http


async def examine(config: Config, path: Path, http: Http, clock: Clock) -> list[Result]:
    """`path` is the configuration's. One check's failure never hides another's."""
    identity, of_key = local.key(config, clock.now())
    pins, of_store = await stored.store(config, identity, clock)
    results = [*local.permissions(config, path), *of_key, *of_store, *stored.published(config, identity)]
    results += [result async for result in clone.secrets_in_git(config)]
    results += await remote.Probes(config, identity, pins, http, clock).run()
    return sorted(results, key=lambda result: AREAS.index(result.area))
