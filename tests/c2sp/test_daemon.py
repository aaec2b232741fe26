"""A real daemon that witnesses only C2SP logs."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

from tests.sim.tlog import SimLog
from tests.support.command import wait_for
from tests.support.witnesses import http
from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import SignedNote


def test_kill_under_load_loses_no_acknowledged_head(witnesses):
    logs = [SimLog(f"log{number}.example") for number in range(8)]
    node = witnesses.add(registry=None, more="".join(f'[[log]]\nvkey = "{log.vkey}"\n' for log in logs))
    keys = [VerifierKey.parse(vkey) for vkey in node("key", "show", "--json").json["vkeys"]]
    acknowledged = dict.fromkeys(logs, 0)

    def keep_pushing(log):
        with suppress(OSError, HTTPException):
            for old in range(5000):
                request = log.request(old, log.grow())
                answer = node.post("/add-checkpoint", bytes(request))
                signed = SignedNote.parse(request.note + answer.body.decode()).verify(keys)
                assert [found.key.type for found in signed] == [4, 6]
                acknowledged[log] = old + 1

    node.start()
    with ThreadPoolExecutor(len(logs)) as pool:
        pushing = pool.map(keep_pushing, logs)
        wait_for(lambda: min(acknowledged.values()) >= 10)
        node.kill()
        list(pushing)

    node.start()
    for log, size in acknowledged.items():
        assert int(node.post("/add-checkpoint", bytes(log.request(0))).body) in (size, size + 1)
        assert (
            len(
                SignedNote.parse(
                    http(f"{node.url}/{origin_hash(log.origin)}/checkpoint").body.decode()
                ).verify(keys)
            )
            == 2
        )


def test_once_polls_tiles_and_its_evidence_verifies_offline(witnesses, tmp_path):
    log = SimLog()
    node = witnesses.add(
        registry=None, more=f'[[log]]\nvkey = "{log.vkey}"\nurl = "{witnesses.serve(log.handle)}"'
    )
    log.grow(8)
    assert node("once").code == 0
    log.fork("other", at=3)
    log.grow(300, "other")
    log.show("other")
    assert node("once").code == 1

    [incident] = node("status", "--json").json["incidents"]
    (tmp_path / "evidence.json").write_text(json.dumps(incident["evidence"][0]))
    assert node("evidence", "verify", tmp_path / "evidence.json", "--key", log.vkey).code == 0
