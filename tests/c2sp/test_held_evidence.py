"""What `GET /v1/evidence` gives of more evidence than one answer holds."""

import json

from tests.sim.tlog import SimLog


async def test_old_evidence_does_not_crowd_out_the_newest(serve, monkeypatch):
    monkeypatch.setattr("witness.web.reports._MAX_EVIDENCE", 2)
    logs = [SimLog(f"log{number}.example") for number in range(3)]
    node = await serve("".join(f'[[log]]\nvkey = "{log.vkey}"\n' for log in logs))
    for log in logs:
        log.grow(4)
        log.fork("other", at=2)
        log.grow(2, "other")
        assert (await node.push(log.request(0, 4))).status == 200
        assert (await node.push(log.request(4, 4, "other"))).status == 422

    held = json.loads((await node.get("/v1/evidence")).body)["evidence"]
    assert [item["smaller"]["note"].split("\n")[0] for item in held] == ["log1.example", "log2.example"]
