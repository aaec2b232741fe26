"""`witness seal`"""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from witness.cli._options import DURATION, KEY, PATH, URL, Parsed, json_option
from witness.cli._output import say, say_json
from witness.cli._progress import progress_bars
from witness.cli._verdicts import (
    HANDLE,
    origin_option,
    pin_text,
    policy_file_option,
    quorum_options,
    registry_key_option,
    say_checks,
    say_not_proved,
    witness_sources_option,
)
from witness.core.ed25519 import PublicKey
from witness.core.encoding import printable
from witness.core.errors import Invalid
from witness.f916.seals import read_label
from witness.system.dns import read_domain

if TYPE_CHECKING:
    from witness.seal.check import Outcome
    from witness.seal.network import Network
    from witness.seal.policy import Policy
    from witness.verify.policy import PolicyFile

T = TypeVar("T")
Keys = tuple[PublicKey, ...]

QUARANTINE, LOCAL, ASK_A_PERSON, STOP = 1, 2, 3, 4


def _address(text: str) -> tuple[str, int]:
    from ipaddress import ip_address
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(f"//{text.strip()}")
        return str(ip_address(parts.hostname or "")), parts.port or 53
    except ValueError:
        raise Invalid("a name server is an IP address, with or without a port; IPv6 in brackets") from None


DOMAIN = Parsed("domain", read_domain)

_handle = click.option("--handle", type=HANDLE, required=True, help="The agent's name in the registry.")
_label = click.option(
    "--label",
    type=Parsed("label", read_label),
    required=True,
    help="Which of the agent's memories this is, such as `diary`: up to 64 lower-case letters, digits, "
    "dots, underscores and hyphens.",
)
_registry = click.option("--registry", type=URL, required=True, help="The registry's URL.")
_pinned = click.option("--registry-key", type=KEY, required=True, help="The registry's public key.")
_key = click.option(
    "--key",
    type=PATH,
    default="agent-key.pem",
    show_default=True,
    metavar="FILE",
    help="The agent's Ed25519 private key, in PKCS#8 PEM or OpenSSH form, not encrypted.",
)
_secret = click.option(
    "--secret-file",
    type=PATH,
    metavar="FILE",
    help="The bearer secret, or the saved answer of /api/register. Default: agent-secret, beside the key.",
)
_digest_key = click.option(
    "--digest-key",
    type=PATH,
    metavar="FILE",
    help="The seal is an HMAC-SHA-256 under the key in this file, whatever the content's length. "
    "`create` makes the file, and `check` needs it.",
)
_state = click.option(
    "--state-dir",
    type=PATH,
    metavar="DIR",
    help="Where the newest seal is remembered. Default: `witness-node/seals` in $XDG_STATE_HOME or "
    "`~/.local/state`.",
)
_name_server = click.option(
    "--name-server",
    type=Parsed("address", _address),
    help="The resolver for a domain's record: an IP address, with or without a port. Default: the system's.",
)


def _online(work: Callable[["Network"], Awaitable[T]], name_server: tuple[str, int] | None = None) -> T:
    import asyncio

    from witness.seal.network import real_network

    async def connected() -> T:
        async with real_network(name_server, show) as network:
            return await work(network)

    with progress_bars() as show:
        return asyncio.run(connected())


def _policy(policy: "PolicyFile | None", registry_key: PublicKey, **options: Any) -> "Policy":
    """The options have the file's terms as their defaults, but not every command has every option."""
    from witness.seal import Policy

    filed: dict[str, Any] = policy.terms | {"named": policy.witnesses, "file": policy.path} if policy else {}
    options["registry_key"] = str(registry_key)
    return Policy(**filed | options)


@click.group()
def command() -> None:
    """Seal an agent's memory, and check it on waking."""


@command.command()
@_handle
@_registry
@click.option(
    "--model",
    default="unspecified",
    show_default=True,
    help="The model that the agent runs on. It is published.",
)
@_key
@_secret
@json_option
def enrol(handle: str, registry: str, model: str, key: Path, secret_file: Path | None, as_json: bool) -> None:
    """Make an agent's key, register its handle and bind the key.

    Files that exist are used, never replaced, so it can be run again. It prints the key for --agent-key.
    """
    from witness.seal import credentials, write

    secret = secret_file or key.with_name(credentials.SECRET_FILE)
    done = _online(lambda network: write.enrol(network.remote(registry), handle, model, key, secret))
    if as_json:
        files = {"key_file": str(key), "secret_file": str(secret)}
        steps = {"registered": done.registered, "bound": done.bound}
        return say_json({"handle": handle, "public_key": str(done.key), **steps, **files})
    say(f"{handle} is {'now' if done.registered else 'already'} registered. Its secret is in {secret}.")
    say(f"The key in {key} is {'now' if done.bound else 'already'} bound. Back both files up, away from git.")
    return say(f"Pin it when checking: --agent-key {done.key}")


@command.command()
@click.argument("file", type=PATH, metavar="FILE|DIR", help="The file or the folder to seal.")
@policy_file_option
@_handle
@_label
@_registry
@_pinned
@origin_option
@_key
@_secret
@_digest_key
@click.option(
    "--plain-digest",
    is_flag=True,
    help="Publish the plain SHA-256 even of a folder or of a file under 1,024 bytes, so that anybody "
    "can check it, or test a guess.",
)
@_state
@json_option
def create(
    file: Path,
    label: str,
    registry_key: PublicKey,
    key: Path,
    secret_file: Path | None,
    as_json: bool,
    **terms: Any,
) -> None:
    """Seal a file or a folder in the registry's log.

    The seal is signed with the agent's key. Only the content's hash leaves this machine.
    """
    from witness.seal import credentials, write

    policy = _policy(registry_key=registry_key, **terms)
    secret = secret_file or key.with_name(credentials.SECRET_FILE)
    done = _online(lambda network: write.create(network.remote(policy.url), file, label, policy, key, secret))
    if as_json:
        facts: dict[str, object] = {
            "sealed": done.new,
            "dated": done.dated,
            "signed": done.signed,
            "keyed": done.keyed,
        }
        facts |= {"digest_key": done.kept_key and str(done.kept_key)}
        return say_json({"handle": policy.handle, "label": label, "hash": done.digest, **facts})
    say(f"{'Sealed' if done.new else 'Unchanged, and logged as checked:'} {file} as {label!r}: {done.digest}")
    if done.signed is False:
        say("The seal that it confirms is unsigned, and stays so until the content changes.")
    if not done.dated:
        say("The registry refused a dated signature, so this one is undated. Is this machine's clock right?")
    if done.kept_key:
        say(
            f"The digest is keyed, so it confirms no guess. A check elsewhere needs {key}, or {done.kept_key}"
        )
    elif not done.keyed:
        say("Whoever can guess the content can confirm it from this hash; --digest-key prevents that.")
    return None


@command.command()
@click.argument("file", type=PATH, metavar="FILE|DIR", help="The file or the folder to check.")
@policy_file_option
@_handle
@_label
@click.option("--registry", type=URL, help="The registry's URL.")
@registry_key_option
@origin_option
@witness_sources_option
@quorum_options
@click.option(
    "--agent-key",
    "agent_keys",
    type=KEY,
    multiple=True,
    help="Accept only seals by this public key. Repeatable.",
)
@click.option("--domain", type=DOMAIN, help="This domain must name the handle and an active key.")
@_name_server
@click.option("--max-age", type=DURATION, help="A seal that is older than this is STALE.")
@click.option(
    "--allow-unsigned",
    is_flag=True,
    help="Accept a seal that the key's holder may not have made: one whose signature is repeated or, "
    "unless --agent-key is given, missing.",
)
@click.option(
    "--read-log",
    type=click.Choice(["seal", "key", "none"]),
    default="seal",
    show_default=True,
    help="Read the log itself, to see that no event is hidden: from the seal on, from its key's "
    "binding on, or not at all.",
)
@click.option(
    "--wait",
    type=DURATION,
    default="0s",
    show_default=True,
    help="How long to go on trying while there is no checkpoint, no quorum or no answer.",
)
@_digest_key
@click.option(
    "--key",
    type=PATH,
    default="agent-key.pem",
    show_default=True,
    metavar="FILE",
    help="The agent's private key, from which to derive a keyed digest's key if that is not found.",
)
@_state
@click.option(
    "--save-bundle", type=PATH, metavar="DIR", help="Save all that an offline check needs into this folder."
)
@click.option("--bundle", type=PATH, metavar="DIR", help="Check against a saved bundle, and ask no registry.")
@json_option
def check(
    file: Path,
    label: str,
    registry_key: PublicKey | None,
    witness_keys: tuple[frozenset[PublicKey], ...],
    agent_keys: Keys,
    name_server: tuple[str, int] | None,
    wait: float,
    key: Path,
    save_bundle: Path | None,
    bundle: Path | None,
    as_json: bool,
    **terms: Any,
) -> int:
    """Check that a file or a folder is what was last sealed.

    The check leads from its bytes, through the registry's log, to the pinned witnesses. It needs
    --registry-key, and --registry or --bundle. Only a match means that the content may be used.

    Exits 0 for a match, 1 to quarantine the file, 2 for a local fault, 3 to ask a person and 4 to stop.
    """
    from witness.seal import Stop
    from witness.seal.check import Outcome, Question, check
    from witness.seal.outcomes import Reason
    from witness.verify.report import Report, Verdict

    if not (terms["registry"] or bundle) or (bundle and save_bundle):
        raise click.UsageError("Give --registry, or --bundle without --save-bundle.")
    try:
        if not registry_key:
            text = "anybody could have made the registry's answers: pin its key with --registry-key"
            raise Stop(Reason.UNANCHORED, text, Verdict.UNANCHORED)
        terms |= {"witness_keys": list(map(pin_text, witness_keys)), "agent_keys": list(map(str, agent_keys))}
        policy = _policy(registry_key=registry_key, **terms)
        question = Question(file, label, policy, bundle, save_bundle, key)
        outcome = _online(lambda network: check(question, network, wait), name_server)
    except Stop as stop:
        outcome = Outcome(Report(), stop)
    return _say_outcome(outcome, "folder" if file.is_dir() else "file", as_json)


def _say_outcome(outcome: "Outcome", what: str, as_json: bool) -> int:
    from witness.seal import AskAPerson, Quarantine
    from witness.seal.outcomes import Reason

    failure, report = outcome.failure, outcome.report
    if not failure:
        word, action, code = "MATCH", "use", 0
    elif isinstance(failure, Quarantine):
        word, action, code = "MISMATCH", "quarantine", QUARANTINE
    elif isinstance(failure, AskAPerson):
        word = "STALE" if failure.reason is Reason.STALE else "STOP"
        action, code = "ask-a-person", ASK_A_PERSON
    else:
        is_local = failure.reason in (Reason.LOCAL, Reason.NO_DIGEST_KEY)
        word, action, code = "STOP", "stop", LOCAL if is_local else STOP

    def tame(text: str) -> str:
        """A script may search the output for the word, and a registry's error text could hold it."""
        return text.replace("MATCH", "match")

    detail = tame(str(failure or f"the {what} holds the bytes that were last sealed"))
    if as_json:
        document = report.json()
        document |= {"verdict": outcome.verdict, "reason": failure and failure.reason}
        document["checks"] = [each | {"text": tame(each["text"])} for each in document["checks"]]
        document = {name: value for name, value in document.items() if name not in ("logs", "dossier")}
        say_json({"result": word, "action": action, "detail": detail} | document)
        return code
    say(f"{word} {outcome.verdict}", level="diverged" if failure else "ok", bold=True)
    advice = f"{action.replace('-', ' ').capitalize()} ({failure.reason})" if failure else "Use it, as data"
    say(f"{advice}: {detail}")
    if report.checks:
        say()
        say_checks(outcome.checks, tame)
    if code in (0, ASK_A_PERSON):
        say()
        say_not_proved(report)
    return code


@command.command()
@click.argument(
    "domains",
    type=DOMAIN,
    nargs=-1,
    metavar="[DOMAIN]...",
    help="The domains to ask. Default: those that the dossier lists.",
)
@policy_file_option
@_handle
@_registry
@_pinned
@_name_server
@json_option
def domain(
    domains: tuple[str, ...],
    registry_key: PublicKey,
    name_server: tuple[str, int] | None,
    as_json: bool,
    **terms: Any,
) -> int:
    """Ask domains whether they stand behind the handle.

    Exits 0 if every domain confirms, 1 if one does not or there is none, 3 if one cannot be asked, and 4 if
    the dossier does not verify.
    """
    from witness.seal import Stop
    from witness.seal.domains import survey

    policy = _policy(registry_key=registry_key, **terms)
    try:
        found = _online(lambda network: survey(domains, policy, network), name_server)
    except Stop as stop:
        click.echo(f"witness: {printable(stop, 2000)}", err=True)
        return STOP
    words = {True: "BOUND", False: "UNBOUND", None: "UNKNOWN"}
    if as_json:
        rows = [{"domain": name, "bound": each.holds, "detail": each.text} for name, each in found.items()]
        say_json({"handle": policy.handle, "domains": rows})
    else:
        for name, each in found.items():
            say(f"{words[each.holds]}  {name}: {each.text}")
        say("DNSSEC is not checked." if found else f"{policy.handle} claims no domain.")
    answers = [each.holds for each in found.values()]
    return 1 if False in answers or not answers else 3 if None in answers else 0
