"""`verify`, `fetch`, `seal check` and `compare` take the same folders and URLs."""

import json
import shutil

import pytest

from tests.support.citizens import Feed
from tests.support.command import witness
from tests.support.feeds import FileHost
from tests.support.witnesses import Witnesses, http
from witness.core.ed25519 import PrivateKey
from witness.f916.heads import head_row
from witness.sim.citizens import SimCitizens
from witness.sim.registry import EVENTS
from witness.system.http import Response

DIGEST = "c064fbca9d9de8dd9bb0624984403b28d0da807a69365d4f7fb09123ecb0c405"  # of b"memory"


class Published:
    """A running node that has countersigned a seal, with a clone of its files and a static copy of that."""

    def __init__(self, witnesses):
        registry, self.folder = witnesses.registry, witnesses.folder
        self.url, self.key = witnesses.registry_url, registry.key.public_key
        citizens, key = SimCitizens(registry), PrivateKey()
        citizens.bind(ada := citizens.register("ada"), key.public_key)
        registry.grow()
        self.node = node = witnesses.add()
        assert node("once").code in (0, 3)
        citizens.seal(ada, "diary", DIGEST, key, None)
        head = registry.grow()
        assert node("once").code in (0, 3)
        (self.folder / "memory").write_bytes(b"memory")
        (self.folder / "checkpoint.json").write_text(json.dumps({"checkpoints": [head_row(head)]}))
        Feed(self.folder / "other.jsonl").sign(head)

        clone = self.folder / "clone"
        shutil.copytree(node.day_files, clone / "public" / node.day_files.name)
        twin = json.dumps({"checkpoints": [head_row(registry.sign(EVENTS, head.size, bytes(32)))]})
        for name in ("journal.jsonl", ".marker/a.jsonl", "evidence/a.json", "receipts/a/2027-01-15.jsonl"):
            (path := clone / "public" / name).parent.mkdir(exist_ok=True, parents=True)
            path.write_text(twin)  # it would show, were it read
        node.start()
        self.host = FileHost()
        self.host.files = {
            f"/{p.relative_to(clone)}": p.read_bytes() for p in clone.rglob("*") if p.is_file()
        }
        self.names = {"node": node.url, "clone": clone, "static": witnesses.serve(self.host.handle)}

    def run(self, command, source):
        source = source.format(**self.names, date="{date}")
        what = ["--handle", "ada", "--label", "diary", "--state-dir", self.folder / "state"]
        online = ["--registry", self.url]
        origin = "https://registry.example"
        if command == "compare":
            return witness("--config", self.node.config, "compare", source, self.folder / "other.jsonl")
        arguments = {
            "verify": ["verify", "--checkpoint", self.folder / "checkpoint.json", "--registry", origin],
            "fetch": ["fetch", "ada", *online, "--origin", origin, "--out", self.folder / "bundle"],
            "seal check": ["seal", "check", self.folder / "memory", *what, *online, "--origin", origin],
        }[command]
        return witness(
            *arguments, "--registry-key", self.key, "--witness", source, "--witness-key", self.node.key
        )


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    with Witnesses(tmp_path_factory.mktemp("sources")) as witnesses:
        yield Published(witnesses)


each_command = pytest.mark.parametrize("command", ["verify", "fetch", "seal check", "compare"])


@each_command
@pytest.mark.parametrize(
    "source",
    [
        "{clone}",
        "{clone}/public",
        "{clone}/public/registry.example",
        "{clone}/public/registry.example/latest.jsonl",
        "{node}",
        "{static}/public/",
        "{static}/public",
        "{static}/public/registry.example/",
        "{static}/public/registry.example",
        "{static}/public/registry.example/{date}.jsonl",
        "{static}/public/registry.example/latest.jsonl",
    ],
)
def test_every_way_to_name_a_witness_is_read_without_complaint(published, command, source):
    result = published.run(command, source)
    assert (result.code, "UNUSABLE" in result.out, "Not read" in result.out) == (0, False, False), result


@pytest.mark.parametrize("path", ["/", "/public/"])
def test_a_node_names_its_own_registries(published, path):
    pinned = ["--registry-key", published.key, "--witness-key", published.node.key]
    checkpoint = published.folder / "checkpoint.json"
    assert (
        witness("verify", "--checkpoint", checkpoint, "--witness", published.node.url + path, *pinned).code
        == 0
    )


@each_command
@pytest.mark.parametrize(
    "source", ["{static}/hush/", "{static}/feed?token=hush", "{static}/hush/{date}.jsonl"]
)
def test_a_url_with_no_lines_fails_and_says_why(published, command, source):
    result = published.run(command, source)
    assert (result.code, "HTTP 404" in result.out) == (4 if command == "seal check" else 3, True)
    assert "token" not in result.out


def test_a_day_that_cannot_be_fetched_takes_the_other_day_with_it(published, witnesses):
    lines, answers = http(f"{published.node.url}/public/registry.example/latest.jsonl").body, []

    async def flaky(request):
        answers.append(Response(200, b"<html>" if answers else lines))
        return answers[-1]

    result = published.run("verify", witnesses.serve(flaky) + "/{date}.jsonl")
    assert (result.code, "a web page" in result.out) == (3, True)
