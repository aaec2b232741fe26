"""The public functions. They block, may be called from any thread, and raise only `SealError`."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from witness.core.errors import Outage, WitnessError
from witness.seal import write
from witness.seal.check import Question, check
from witness.seal.credentials import KEY_FILE, SECRET_FILE
from witness.seal.network import Network, real_network
from witness.seal.outcomes import Reason, SealError, Stop
from witness.seal.policy import Policy, StrPath
from witness.system.blocking import run_to_end
from witness.system.files import cause
from witness.system.urls import base_url

T = TypeVar("T")


def enrol(handle: str, *, registry: str, model: str, keys: StrPath) -> str:
    """Make a key in the folder `keys`, register and bind it. Gives the public key, for `agent_keys`."""
    files = Path(keys, KEY_FILE), Path(keys, SECRET_FILE)
    return str(_run(lambda net: write.enrol(net.remote(base_url(registry)), handle, model, *files)).key)


def create(data: bytes, label: str, policy: Policy, *, keys: StrPath) -> str:
    """Seal `data`, signed with the key in the folder `keys`. Gives the hash that was sealed."""
    files = Path(keys, KEY_FILE), Path(keys, SECRET_FILE)
    return _run(lambda net: write.create(net.remote(policy.url), data, label, policy, *files)).digest


def load(
    path: StrPath,
    label: str,
    policy: Policy,
    *,
    wait: float = 0,
    bundle: StrPath | None = None,
    save_bundle: StrPath | None = None,
) -> bytes:
    """The file's bytes, if they are the latest sealed under `label`.

    The file is read once, so use what this returns and do not open it again.
    Raises `Quarantine`, `AskAPerson` or `Stop`.
    """
    bundles = (None if folder is None else Path(folder) for folder in (bundle, save_bundle))
    question = Question(data := _read(Path(path)), label, policy, *bundles)
    if failure := _run(lambda network: check(question, network, wait)).failure:
        raise failure
    return data


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise Stop(Reason.UNUSABLE, f"cannot read {cause(error)}") from None
    except MemoryError:
        raise Stop(
            Reason.LOCAL, f"{path} does not fit into memory; `witness seal check` streams it"
        ) from None


def _run(work: Callable[[Network], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with real_network() as network:
            return await work(network)

    try:
        return run_to_end(connected())
    except SealError:
        raise
    except Outage as error:
        raise Stop(Reason.NO_ANSWER, str(error)) from None
    except (WitnessError, OSError) as error:
        raise Stop(Reason.LOCAL, cause(error)) from None
