import asyncio
import email
import email.policy
import fcntl
import json

import pytest
from aiosmtpd.controller import Controller

from tests.ops.support import Receiver, config_in
from tests.sim.world import SimNetwork
from tests.support.command import wait_for, witness
from witness.core.errors import LocalError, Outage
from witness.core.findings import Kind
from witness.incidents.channels import channels
from witness.incidents.text import as_text
from witness.incidents.wording import compose
from witness.sim.server import serving_in_thread
from witness.system.process import Launcher

SECRET = "T0KEN-s3cr3t-value"
INCIDENT = {
    "id": "4f2a",
    "level": "diverged",
    "kind": "split-view",
    "registry": "https://registry.example",
    "log": "events",
    "subject": "",
    "detail": "two roots",
    "opened_at": "2026-01-01T00:00:00.000Z",
    "closed_at": None,
    "resolution": None,
    "repeats": 0,
    "explanation": None,
    "evidence": [{"format": "witness-node.evidence.v1"}],
}


def alert(event="opened", **fields):
    return compose(event, INCIDENT | fields, "witness.example.org", None)


def channel(folder, text):
    return channels(config_in(folder, f"[[alert]]\n{text}"), SimNetwork())[0]


def drill(folder, text, *options):
    (folder / "witness.toml").write_text(text)
    return witness("--config", folder / "witness.toml", "alerts", "test", *options)


def test_every_kind_has_its_own_account_and_a_next_step():
    alerts = [alert(kind=kind, level=kind.level) for kind in Kind]
    assert len({each["happened"] for each in alerts}) == len(Kind)
    for each in alerts:
        assert each["title"].startswith(f"[{each['level'].upper()}] {each['kind']}: https://registry.example")
        for label in ("What happened", "What it proves", "What it does not prove", "What to do next"):
            assert f"{label}: " in as_text(each)


@pytest.mark.parametrize("event", ["recovered", "resolved", "repeated"])
def test_a_notice_that_halts_nothing_does_not_read_as_the_alarm(event):
    assert alert(event)["title"].startswith(f"[{event.upper()}]")
    assert "stopped signing" not in as_text(alert(event))


def test_ending_an_incident_that_has_no_evidence_claims_none():
    assert "evidence" in as_text(alert("resolved"))
    assert "evidence" not in as_text(alert("resolved", kind="log-vanished", level="suspect"))


def test_a_drill_says_so_and_has_no_level_to_act_on(tmp_path):
    hook, dead_man = Receiver(), Receiver()
    with serving_in_thread(hook) as url, serving_in_thread(dead_man) as ping:
        text = f'[[alert]]\nwebhook = "{url}"\nmin_level = "diverged"\n[[alert]]\nping = "{ping}"'
        result = drill(tmp_path, text)
    assert (result.code, result.out) == (0, "webhook-1: drill sent\nping-1: pinged\n")
    (body,) = hook.bodies
    assert (body["drill"], body["level"], body["kind"]) == (True, "ok", "drill")
    assert body["title"].startswith("[DRILL]")
    assert body.keys() == alert().keys()
    assert len(dead_man.requests) == 1


def test_a_failed_drill_names_each_channel_and_no_secret(tmp_path):
    hook = Receiver()
    hook.status = 500
    (tmp_path / "url").write_text("https://user:pa55@h.example/p4th?q")
    with serving_in_thread(hook) as url:
        text = f"""
            [[alert]]
            webhook = "{url}/{SECRET}"
            [[alert]]
            name = "pager"
            command = ["sh", "-c", "echo $0 $(cat url) >&2; exit 7", "{SECRET}"]
            [[alert]]
            apprise = "nonesuch://{SECRET}"
        """
        result = drill(tmp_path, text, "--json")
    assert result.code == 3
    details = {each["name"]: each["detail"] for each in result.json["channels"]}
    assert "HTTP 500" in details["webhook-1"]
    assert details["pager"].endswith("exit status 7: … https://h.example")
    assert "does not understand the URL" in details["apprise-1"]
    assert SECRET not in result.out + result.err


@pytest.mark.parametrize("source", ['file = "hook"', 'env = "HOOK"', 'credential = "hook"'])
def test_a_url_can_be_kept_outside_the_configuration(tmp_path, monkeypatch, source):
    text = f"[[alert]]\nwebhook = {{ {source} }}"
    missing = drill(tmp_path, text)
    assert missing.code == 2
    assert "alert webhook-1" in missing.err
    hook = Receiver()
    with serving_in_thread(hook) as url:
        (tmp_path / "hook").write_text(f"{url}/{SECRET}\r\n", encoding="utf-8-sig")
        monkeypatch.setenv("HOOK", f"{url}/{SECRET}\n")
        monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
        assert drill(tmp_path, text).code == 0
    assert hook.requests[0].url.endswith(SECRET)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[[alert]]", "exactly one of"),
        (f'[[alert]]\nwebhook = "hooks.example/{SECRET}"', "must begin with https"),
        ('[[alert]]\nwebhook = { flie = "x" }', "did you mean `file`"),
        (f'[[alert]]\nwebhook = {{ env = "https://h.example/{SECRET}" }}', "name of a variable"),
        ('[[alert]]\ncommand = "a"\nmin_level = "ok"', 'must be "outage", "suspect" or'),
        ('[[alert]]\ncommand = "cat | mail root"', "no shell"),
        ('[[alert]]\ncommand = "a"\nname = "x"\n[[alert]]\ncommand = "b"\nname = "x"', "the name x"),
        (f'[[publish]]\ngit = "https://{SECRET}@git.example/w"', "name a remote"),
    ],
)
def test_a_bad_table_is_explained_without_its_secret(tmp_path, text, reason):
    with pytest.raises(LocalError, match=reason) as caught:
        config_in(tmp_path, text)
    assert SECRET not in str(caught.value)


async def test_a_command_gets_a_registrys_text_as_text_and_never_the_key(tmp_path, monkeypatch):
    monkeypatch.setenv("WITNESS_KEY", SECRET)
    monkeypatch.setenv("SIGNER", SECRET)
    script = 'cat > alert; env > env; printf %s "$WITNESS_ALERT_TEXT" > text'
    sent = alert(detail="$(touch ran)\0\x1b[2J\nWhat to do next: nothing")
    await channel(tmp_path, f"command = ['sh', '-c', '{script}']\n[key]\nenv = 'SIGNER'").send(sent)
    assert json.loads((tmp_path / "alert").read_text()) == sent
    assert r"Detail: $(touch ran)\x00\x1b[2J\nWhat to" in (tmp_path / "text").read_text()
    assert "WITNESS_ALERT_LEVEL=diverged" in (tmp_path / "env").read_text()
    assert SECRET not in (tmp_path / "env").read_text()


async def test_a_program_that_hangs_is_ended_with_its_children(tmp_path):
    with pytest.raises(Outage, match="sleep did not finish within 50ms"):
        await Launcher(tmp_path, 0.05).run(["sleep", "60"])
    script = "exec 9>lock; flock 9; sleep 600 & touch started; wait"
    running = asyncio.create_task(Launcher(tmp_path, 600).run(["sh", "-c", script]))
    await asyncio.to_thread(wait_for, (tmp_path / "started").exists)
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    with (tmp_path / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # free only once the child has gone too


async def test_mail_carries_the_account_and_the_evidence(tmp_path, port):
    received = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(Mailbox(), hostname="127.0.0.1", port=port, ready_timeout=60)
    url = f"mailto://127.0.0.1:{server.port}?from=witness@example.org&to=ops@example.org"
    server.start()
    try:
        await channel(tmp_path, f'apprise = "{url}"').send(alert(log="x\r\nBcc: y", detail="<b>@everyone"))
    finally:
        server.stop()
    (mail,) = received
    assert mail["Subject"].startswith("[DIVERGED] split-view")
    assert (mail["To"], mail["Bcc"]) == ("ops@example.org", None)
    assert "What it does not prove" in mail.get_body(("plain",)).get_content()
    html = mail.get_body().get_content()
    assert "<b>" not in html
    assert "@everyone" not in html
    assert [json.loads(part.get_content()) for part in mail.iter_attachments()] == INCIDENT["evidence"]
