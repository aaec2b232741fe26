"""What a plain node loads. Imports are most of a round's time, and of an idle daemon's memory."""

import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.command import wait_for
from tests.support.proxy import certified
from tests.support.witnesses import http

LISTING = {"PYTHONPROFILEIMPORTTIME": "1"}
NEVER = {
    *("rich", "pygments", "dns", "prometheus_client", "psycopg", "h2", "apprise", "smtplib", "difflib"),
    *("witness.verify", "witness.seal", "witness.trail", "witness.collect", "witness.sim"),
    *("witness.publish.git", "witness.compare.feeds", "witness.watch.reader"),
}
OF_THE_DAEMON = {"aiohttp.web", "apscheduler", "uvloop", "witness.web", "witness.intake.pushes"}


def imported(log):
    names = set(re.findall(r"^import time:.*\| +(\S+)$", log, re.MULTILINE))
    assert "witness.signer.signer" in names
    return names - {"rich"}  # an import that is refused is listed too


def among(names, unwanted):
    return {name for name in names for each in unwanted if f"{name}.".startswith(f"{each}.")}


def test_round_loads_only_what_it_uses(witnesses):
    witnesses.registry.grow(3)
    alice = witnesses.add()
    first, quiet = (alice.in_process_of_its_own("once", env=LISTING) for _ in range(2))
    assert (first.code, quiet.code) == (0, 0)
    assert among(imported(first.err), NEVER | OF_THE_DAEMON) == set()
    assert "jinja2" in imported(first.err) - imported(quiet.err)  # the page is rendered only for news


def test_idle_daemon_loads_only_what_it_uses(witnesses):
    witnesses.registry.grow(3)
    alice = witnesses.add().start(LISTING)
    wait_for((alice.public / "index.html").exists)
    assert alice.stop() == 0
    assert among(imported(alice.log.read_text()), NEVER) == set()


@pytest.fixture
def behind_tls(witnesses, tmp_path):
    """The registry's https URL, and the file of its certificate."""
    context, _ = certified("localhost", public := tmp_path / "registry.pem")

    class Front(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = http(witnesses.registry_url + self.path)
            self.send_response(answer.status)
            self.send_header("Content-Length", str(len(answer.body)))
            self.end_headers()
            self.wfile.write(answer.body)

    with HTTPServer(("127.0.0.1", 0), Front) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://localhost:{server.server_port}", public
        server.shutdown()


def test_round_trusts_the_certificates_that_the_environment_names_and_no_other(witnesses, behind_tls):
    url, certificate = behind_tls
    witnesses.registry.grow(3)
    alice = witnesses.add()
    alice.config.write_text(alice.config.read_text().replace(witnesses.registry_url, url))
    refused = alice.in_process_of_its_own("once")
    assert refused.code == 3 and "TLS certificate is refused" in refused.out
    assert alice.in_process_of_its_own("once", env={"SSL_CERT_FILE": str(certificate)}).code == 0
