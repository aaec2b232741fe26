"""Evidence in pages beside a feed."""

import json

import pytest

from tests.sim.world import SimNetwork
from witness.core.errors import Outage
from witness.evidence.published import fetch_pages, page_name, pages_among, pages_in, paginate, pieces_in
from witness.system.http import Response

HOST = "https://witness.example"


def page(pieces, more=False):
    return Response(200, json.dumps({"evidence": pieces, "more": more}).encode())


async def fetched(*answers):
    asked = []

    async def serve(request):
        asked.append(request.url)
        return answers[len(asked) - 1]

    found = [each async for each in fetch_pages(SimNetwork({HOST: serve}), f"{HOST}/feed.jsonl")]
    assert asked == [f"{HOST}/{page_name(number)}" for number in range(1, len(asked) + 1)]
    return found


def test_pages_are_found_by_name_in_order(tmp_path):
    names = ["evidence.json", "evidence-2.json", "evidence-10.json"]
    for name in [*names, "evidence-0.json", "evidence-old.json"]:
        (tmp_path / name).touch()
    (tmp_path / "evidence-3.json").mkdir()
    paths = [tmp_path / name for name in names]
    assert pages_in(tmp_path) == pages_among(paths[::-1]) == paths
    assert [*map(page_name, (1, 2, 10))] == names


@pytest.mark.parametrize(
    ("document", "pieces"),
    [
        ({"evidence": [1, 2]}, [1, 2]),
        ([1, 2], [1, 2]),
        ({"evidence": 1}, [1]),
        ({"format": 1, "evidence": []}, None),
        ({}, None),
        (7, None),
    ],
)
def test_pieces_are_found_in_any_wrapping(document, pieces):
    assert pieces_in(document) == (pieces or [document])


@pytest.mark.parametrize(
    ("sizes", "counts"),
    [
        ([], []),
        ([2] * 129, [64, 64, 1]),
        ([2**19, 2**19], [2]),
        ([2**19, 2**19 + 1], [1, 1]),
        ([2**20 + 1, 2, 2], [1, 2]),
    ],
)
def test_page_holds_64_pieces_or_a_mebibyte(sizes, counts):
    pieces = ["x" * (size - 2) for size in sizes]
    pages = [*map(json.loads, paginate(pieces))]
    assert [len(each["evidence"]) for each in pages] == counts
    assert [each["more"] for each in pages] == [number < len(counts) for number in range(1, len(counts) + 1)]


async def test_reader_follows_more_up_to_its_limits():
    assert await fetched(page([1], True), page([2], "yes")) == [[1], [2]]
    assert await fetched(*[page([0] * 65, True)] * 17) == [[0] * 64] * 16


@pytest.mark.parametrize(
    "answer", [Response(499, page([2]).body), Response(200, b"<html>"), Response(200, b"[]"), page("none")]
)
async def test_anything_but_a_page_ends_them(answer):
    assert await fetched(page([1], True), answer) == [[1]]


@pytest.mark.parametrize("status", [429, 500])
async def test_server_that_may_be_holding_a_page_back_is_an_outage(status):
    with pytest.raises(Outage):
        await fetched(Response(status, b""))
