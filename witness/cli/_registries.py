"""What the commands that speak to one registry share."""

from witness.config.schema import Config, RegistrySection
from witness.core.errors import LocalError
from witness.f916.client import RegistryClient
from witness.system.clock import Clock
from witness.system.http import Http
from witness.system.pace import Pace


def choose_registry(config: Config, origin: str | None) -> RegistrySection:
    chosen = [entry for entry in config.registry if origin in (None, entry.origin)]
    if len(chosen) == 1:
        return chosen[0]
    if not config.registry:
        raise LocalError("the configuration has no [[registry]]. Add one.")
    known = ", ".join(entry.origin for entry in config.registry)
    raise LocalError(f"name one of the configured registries with --registry: {known}")


def client_of(entry: RegistrySection, http: Http) -> RegistryClient:
    return RegistryClient(http, entry.url or entry.origin, Pace(Clock(), entry.rate))
