"""The public functions, which raise only `SealError`.

The plain ones block, and may be called from any thread. Those that begin with `a` do the same work on a
thread of their own, since verifying a long dossier would hold up an event loop.
"""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal, TypedDict, TypeVar, Unpack, overload

from witness.core.errors import Invalid, Outage, WitnessError
from witness.seal import write
from witness.seal.canary import Fenced
from witness.seal.check import Question, check
from witness.seal.content import Source, require_outside
from witness.seal.credentials import KEY_FILE, SECRET_FILE
from witness.seal.folder import Folder, read_folder
from witness.seal.network import Network, real_network
from witness.seal.outcomes import Reason, SealError, Stop
from witness.seal.policy import Policy
from witness.seal.threads import on_own_loop
from witness.system.blocking import on_thread, run_to_end
from witness.system.files import StrPath, cause
from witness.system.urls import base_url

T = TypeVar("T")
S = TypeVar("S", bound=Source)


class Options(TypedDict, total=False):
    wait: float  # seconds, for a checkpoint and the quorum
    bundle: StrPath | None  # check against it, and ask no registry
    save_bundle: StrPath | None
    keys: StrPath | None  # the folder of the agent's key, where the state folder lacks a digest's key


def enrol(handle: str, *, registry: str, model: str, keys: StrPath) -> str:
    """Make a key in the folder `keys`, register and bind it. Gives the public key, for `agent_keys`."""
    files = Path(keys, KEY_FILE), Path(keys, SECRET_FILE)
    work = _online(lambda net: write.enrol(net.remote(base_url(registry)), handle, model, *files))
    return str(run_to_end(work).key)


async def aenrol(handle: str, *, registry: str, model: str, keys: StrPath) -> str:
    """As `enrol`. If cancelled it still ends first, because the registry gives the secret only once."""
    return await on_thread(lambda: enrol(handle, registry=registry, model=model, keys=keys))


def create(data: bytes | os.PathLike[str], label: str, policy: Policy, *, keys: StrPath) -> str:
    """Seal bytes, or the file or folder at a `Path`, with the key in the folder `keys`. Gives the sealed hash."""
    return run_to_end(_create(data, label, policy, keys))


async def acreate(data: bytes | os.PathLike[str], label: str, policy: Policy, *, keys: StrPath) -> str:
    """As `create`."""
    return await on_own_loop(_create(data, label, policy, keys))


@overload
def load(
    path: StrPath, label: str, policy: Policy, *, fenced: Literal[False] = False, **options: Unpack[Options]
) -> bytes: ...
@overload
def load(
    path: StrPath, label: str, policy: Policy, *, fenced: Literal[True], **options: Unpack[Options]
) -> Fenced: ...
def load(
    path: StrPath, label: str, policy: Policy, *, fenced: bool = False, **options: Unpack[Options]
) -> bytes | Fenced:
    """The file's bytes, if they are the latest sealed under `label`. With `fenced`, made ready for a prompt.

    The file is read once, so use what this returns and do not open it again.
    Raises `Quarantine`, `AskAPerson` or `Stop`.
    """
    data = run_to_end(_checked(Path(path).read_bytes, label, policy, **options))
    return Fenced(data) if fenced else data


@overload
async def aload(
    path: StrPath, label: str, policy: Policy, *, fenced: Literal[False] = False, **options: Unpack[Options]
) -> bytes: ...
@overload
async def aload(
    path: StrPath, label: str, policy: Policy, *, fenced: Literal[True], **options: Unpack[Options]
) -> Fenced: ...
async def aload(
    path: StrPath, label: str, policy: Policy, *, fenced: bool = False, **options: Unpack[Options]
) -> bytes | Fenced:
    """As `load`."""
    data = await on_own_loop(_checked(Path(path).read_bytes, label, policy, **options))
    return Fenced(data) if fenced else data


def load_folder(path: StrPath, label: str, policy: Policy, **options: Unpack[Options]) -> dict[str, bytes]:
    """As `load`, for a folder: the bytes of each file, by its path from there."""
    return run_to_end(_checked(lambda: _held(Path(path), policy), label, policy, **options)).files


async def aload_folder(
    path: StrPath, label: str, policy: Policy, **options: Unpack[Options]
) -> dict[str, bytes]:
    """As `load_folder`."""
    return (await on_own_loop(_checked(lambda: _held(Path(path), policy), label, policy, **options))).files


def verify(path: StrPath, label: str, policy: Policy, **options: Unpack[Options]) -> None:
    """As `load`, for a file or folder too large to hold. It may change between this check and its use."""
    run_to_end(_checked(lambda: Path(path), label, policy, **options))


async def averify(path: StrPath, label: str, policy: Policy, **options: Unpack[Options]) -> None:
    """As `verify`."""
    await on_own_loop(_checked(lambda: Path(path), label, policy, **options))


def _held(folder: Path, policy: Policy) -> Folder:
    require_outside(folder, policy)
    return read_folder(folder, hold=True)


async def _create(data: bytes | os.PathLike[str], label: str, policy: Policy, keys: StrPath) -> str:
    if isinstance(data, str):
        raise Stop(Reason.LOCAL, "a str could be content or a path: pass bytes, or a pathlib.Path")
    source = Path(data) if isinstance(data, os.PathLike) else data
    files = Path(keys, KEY_FILE), Path(keys, SECRET_FILE)
    sealed = await _online(lambda net: write.create(net.remote(policy.url), source, label, policy, *files))
    return sealed.digest


async def _checked(
    read: Callable[[], S],
    label: str,
    policy: Policy,
    *,
    wait: float = 0,
    bundle: StrPath | None = None,
    save_bundle: StrPath | None = None,
    keys: StrPath | None = None,
) -> S:
    async def work(network: Network) -> S:
        try:
            source = read()
        except (OSError, Invalid) as error:
            raise Stop(Reason.UNUSABLE, f"cannot read {cause(error)}") from None
        except MemoryError:
            raise Stop(
                Reason.LOCAL, "it does not fit into memory: `verify` checks it without holding it"
            ) from None
        offline, save_as = (None if folder is None else Path(folder) for folder in (bundle, save_bundle))
        agent_key = None if keys is None else Path(keys, KEY_FILE)
        question = Question(source, label, policy, offline, save_as, agent_key)
        if failure := (await check(question, network, wait)).failure:
            raise failure
        return source

    return await _online(work)


async def _online(work: Callable[[Network], Awaitable[T]]) -> T:
    try:
        async with real_network() as network:
            return await work(network)
    except SealError:
        raise
    except Outage as error:
        raise Stop(Reason.NO_ANSWER, str(error)) from None
    except (WitnessError, OSError) as error:
        raise Stop(Reason.LOCAL, cause(error)) from None
