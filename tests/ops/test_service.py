"""The daemon as systemd and an operator see it."""

import signal
import socket

from tests.ops.support import Receiver
from tests.support.command import wait_for


def test_an_alert_owed_when_the_node_is_killed_arrives_after_the_restart(witnesses):
    registry, hook = witnesses.registry, Receiver()
    hook.status = 503
    registry.grow(4)
    node = witnesses.add(more=f'[[alert]]\nwebhook = "{witnesses.serve(hook)}/s3cr3t"').start()
    wait_for(node.lines)
    registry.fork("other", at=2)
    registry.grow(2, branch="other")
    registry.show("other")
    wait_for(lambda: "alert not delivered" in node.log.read_text())
    node.kill()
    registry.show("main")
    hook.status = 200
    node.start()
    assert wait_for(lambda: hook.events)[0] == ("opened", "split-view")
    assert "s3cr3t" not in node.log.read_text() + (node.public / "state.json").read_text()


def test_the_daemon_reports_to_systemd_and_reloads_only_a_good_configuration(witnesses, tmp_path):
    registry, hook = witnesses.registry, Receiver()
    registry.grow(1)
    node = witnesses.add()
    credentials = tmp_path / "credentials"
    credentials.mkdir()
    (node.state / "witness-key.pem").rename(credentials / "witness-key")
    systemd = witnesses.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind("")  # an abstract name, since a path under tmp_path can be too long
    systemd.settimeout(60)

    def hear(field):
        while field not in (message := systemd.recv(4096).decode()):
            pass
        return message

    address = "@" + systemd.getsockname()[1:].decode()
    node.start(
        {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "400000", "CREDENTIALS_DIRECTORY": str(credentials)}
    )
    for field in ("READY=1", "WATCHDOG=1", "WATCHDOG=1"):
        hear(field)

    node.configure('[[subscriber]]\nname = "registry"\nwebhook = { file = "hook" }')
    node.process.send_signal(signal.SIGHUP)
    assert "MONOTONIC_USEC=" in hear("RELOADING=1")
    assert "cannot read" in hear("STATUS=The old configuration stays in force")
    hear("READY=1")
    registry.grow(1)
    wait_for(lambda: node.sizes() == {"identity_events": 2})

    (node.folder / "hook").write_text(witnesses.serve(hook))
    node.process.send_signal(signal.SIGHUP)
    for field in ("RELOADING=1", "STATUS=Running", "WATCHDOG=1"):
        hear(field)
    registry.grow(1)
    wait_for(lambda: hook.lines and hook.lines[-1]["tree_size"] == 3)
    node.process.send_signal(signal.SIGTERM)
    hear("STOPPING=1")
    assert node.process.wait(60) == 0


def test_the_daemon_runs_programs_that_exit_at_once(witnesses):
    registry, heads = witnesses.registry, 20
    registry.grow(1)
    publisher = '[[publish]]\ncommand = ["true"]\nmin_interval = "1ms"'
    node = witnesses.add(registry='poll = "20ms"\nmirror = false', more=publisher)
    for number in range(heads):
        node.configure(f'[[alert]]\ncommand = ["mktemp", "alerted-{number}.XXXXXX"]')
    node.start()
    for _ in range(heads):
        size = registry.grow().size
        wait_for(lambda size=size: size in [line["tree_size"] for line in node.lines()])
    registry.fork("other", at=heads)
    registry.grow(branch="other")
    registry.show("other")
    wait_for(lambda: (status := node.get("/v1/status"))["level"] == "diverged" and not status["alerts_owed"])
    assert "job failed" not in node.log.read_text()
    assert len([*node.folder.glob("alerted-*")]) == heads
