"""A store that is damaged one page at a time, and is then shown a fork."""

import shutil

from tests.support.dayfiles import checked_chain

PAGE = 4096


def test_whichever_page_is_lost_it_signs_no_fork_and_loses_no_line(witnesses):
    registry, node = witnesses.registry, witnesses.add(registry="mirror = false")
    registry.grow(3)
    assert node("once").code == 0
    store = node.state / "witness.db"
    older = store.read_bytes()
    registry.fork("other")
    registry.grow(2)
    assert node("once").code == 0
    registry.grow(4, branch="other")
    registry.show("other")
    clean, intact = shutil.copytree(node.folder, witnesses.folder / "clean"), store.read_bytes()
    before, codes = checked_chain(node.day_files), set()

    for start in range(0, len(intact), PAGE):
        # Zeros, or what the page held before: a write that the disk acknowledged and then dropped.
        for page in {bytes(PAGE), older[start : start + PAGE]} - {b"", intact[start : start + PAGE]}:
            shutil.rmtree(node.folder)
            shutil.copytree(clean, node.folder)
            store.write_bytes(intact[:start] + page + intact[start + PAGE :])
            result = node("once")
            case = f"page {start // PAGE}, {'stale' if any(page) else 'zeroed'}: {result.err}"
            assert result.code in (2, 3), case
            assert checked_chain(node.day_files) == before, case
            codes.add(result.code)
    assert codes == {2, 3}
