"""What an agent sends to a registry: registering, binding its key, and sealing."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import urlsplit

from witness.core.ed25519 import PublicKey
from witness.core.encoding import b64url, read_hash
from witness.core.errors import Invalid, LocalError, Outage
from witness.core.jsontext import Json
from witness.f916.citizens import bind_payload, read_handle
from witness.f916.client import Refused
from witness.f916.dossier import objects_in
from witness.f916.seals import CHECK, SEAL, Dated, read_label, seal_payload
from witness.seal import credentials
from witness.seal.content import Content, read_content, require_outside
from witness.seal.digest import Method, is_guessable, read_digest_key
from witness.seal.digest_keys import derived_key, keep_key
from witness.seal.folder import Folder, some
from witness.seal.memory import Memory, Seen
from witness.seal.policy import Policy
from witness.system.blocking import on_thread
from witness.verify.remote import Remote


@dataclass(frozen=True, slots=True)
class Enrolled:
    key: PublicKey
    registered: bool  # by this call
    bound: bool  # by this call


@dataclass(frozen=True, slots=True)
class Sealed:
    digest: str
    new: bool  # if not, the registry logged a check of the latest seal
    dated: bool
    signed: bool | None  # None if the registry does not say. A check cannot sign an unsigned seal
    keyed: bool
    kept_key: Path | None  # where a check will find the digest's key


class _Rejected(LocalError):
    def __init__(self, text: str, status: int) -> None:
        super().__init__(text)
        self.status = status


async def enrol(remote: Remote, handle: str, model: str, key_file: Path, secret_file: Path) -> Enrolled:
    """Does whichever steps are still missing, so it can be run again after any failure."""
    remote.require_private()
    read_handle(handle)
    for path in (key_file, secret_file):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not key_file.exists():
        credentials.make_key(key_file)
    key = credentials.read_key(key_file)
    if registering := not secret_file.exists():
        with TemporaryFile(dir=secret_file.parent, buffering=0) as probe:  # the secret is given only once
            probe.write(b"room")
        try:
            answer = await _post(remote, "/api/register", {"handle": handle, "model": model})
        except _Rejected as error:
            raise LocalError(
                f"{error}. If {handle} is yours already, put its secret in {secret_file}"
            ) from None
        if not credentials.is_secret(answer.get("secret")):
            raise Outage("/api/register answered with no secret")
        credentials.write_private(secret_file, f"{answer['secret']}\n".encode())
    secret, public = credentials.read_secret(secret_file), key.public_key
    listed = objects_in(await remote.get(f"/api/keys/{handle}"), "keys")
    known = [each.get("status") for each in listed if str(public) in (each.get("public_key"), each.get("x"))]
    if known and known != ["active"]:
        raise LocalError(f"the key in {key_file} is no longer active: move it away, and enrol a new one")
    if not known:
        signature = b64url(key.sign(bind_payload(handle, public)))
        await _post(remote, "/api/keys", {"public_key": str(public), "signature": signature}, secret)
    return Enrolled(public, registering, not known)


async def create(
    remote: Remote, data: bytes | Path, label: str, policy: Policy, key_file: Path, secret_file: Path
) -> Sealed:
    remote.require_private()
    key, secret = credentials.read_key(key_file), credentials.read_secret(secret_file)
    if policy.signers and key.public_key not in policy.signers:
        raise LocalError(f"the key in {key_file} is not a pinned agent key, so its seal would be refused")
    memory = Memory(policy, read_label(label))
    if isinstance(data, Path):
        require_outside(data, policy)  # before the state folder is made
    with memory.changing() as remembered:  # a seal that could not be remembered is not made
        given = read_digest_key(Path(policy.digest_key), create=True) if policy.digest_key else None
    content = await on_thread(lambda: read_content(data, given, policy))
    if isinstance(content, Folder) and content.irregular:
        text = "a link could lead out of the folder, and a pipe or device has no content to seal"
        raise LocalError(f"{text}. Replace or remove {some(content.irregular)}")
    method = _method(content, label, given, derived_key(key), policy, remembered.seal)
    kept_key = keep_key(method.key, memory) if method.key and method.label is not None else None
    digest = method.digest(content)

    same = await _latest_of(remote, policy.handle, label, digest)
    now = Dated(remote.clock.now(), urlsplit(policy.signed_origin or "").hostname or "")
    # A seal and a check are signed differently, and the list is only a hint at which this will be.
    # An older registry knows only undated signatures.
    attempts = [*((kind, now) for kind in ((CHECK, SEAL) if same else (SEAL, CHECK))), (SEAL, None)]
    for kind, dated in attempts:
        signature = b64url(key.sign(seal_payload(kind, policy.handle, label, digest, dated)))
        body: Json = {"hash": digest, "label": label, "signature": signature}
        try:
            answer = await _post(
                remote, "/api/seal", body | ({"signed_at": dated.at} if dated else {}), secret
            )
            break
        except _Rejected as error:
            if error.status != 400 or not dated:
                raise
    new = answer.get("sealed") is True
    if not new and answer.get("checked") is not True:
        raise Outage("/api/seal says neither that it sealed the hash nor that it checked it")

    with memory.changing() as remembered:
        last = remembered.seal
        if new:
            remembered.advance(Seen(digest, _chained(answer), dated and dated.at, made_here=True))
        elif not last or last.digest != digest:  # the registry says that another machine sealed it since
            remembered.advance(Seen(digest, after=last.event or last.after if last else None))
        if isinstance(content, Folder):
            memory.keep_manifest(content.manifest)
    signed = new or (bool(same.get("signature")) if same else None)
    return Sealed(digest, new, dated is not None, signed, method.key is not None, kept_key)


def _method(
    content: Content, label: str, given: bytes | None, derived: bytes, policy: Policy, last: Seen | None
) -> Method:
    if given:
        return Method(given, label if given == derived else None)
    # A key cannot hide what this machine has already published, and other machines may lack it.
    published = last and last.made_here and last.digest == Method().digest(content)
    if policy.plain_digest or published or not is_guessable(content):
        return Method()
    return Method(derived, label)


async def _latest_of(remote: Remote, handle: str, label: str, digest: str) -> Json | None:
    """The label's latest seal, if the registry lists one and it is of this hash."""
    with suppress(Outage):
        latest = (await remote.get("/api/seals", {"citizen": handle, "label": label})).get("latest")
        if isinstance(latest, dict) and latest.get("hash") == digest:
            return latest
    return None


def _chained(answer: Json) -> str | None:
    with suppress(Invalid):
        return read_hash(answer.get("chained"), "chained").hex()
    return None


async def _post(remote: Remote, route: str, body: Json, secret: str | None = None) -> Json:
    try:
        return await remote.post(route, body, secret)
    except Refused as error:
        if error.final:
            raise _Rejected(f"the registry refused: {error}", error.status) from None
        raise
