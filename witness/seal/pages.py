"""The pages of a dossier that earlier checks fetched, so that the next one asks only for what is new.

Nothing kept here is trusted. Every check verifies all of it again, and needs a proof that the registry's
newest head extends the heads of these pages.
"""

import shutil
from contextlib import suppress
from pathlib import Path

from witness.core.errors import Invalid
from witness.core.jsontext import load_object
from witness.f916.dossier import Page
from witness.system.files import read_text, write_atomic
from witness.verify.bundle import Bundle, page_name, proof_name
from witness.verify.record import Record


class KeptPages:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def restore(self, bundle: Bundle) -> tuple[int, int]:
        """Copy them into `bundle`. Gives their number, and the cursor of the page that follows."""
        count = 0
        with suppress(OSError, Invalid):
            for proof in self._folder.glob("consistency-*.json"):
                shutil.copyfile(proof, bundle.folder / proof.name)
            while (page := self._folder / page_name(count + 1)).exists():
                shutil.copyfile(page, bundle.folder / page.name)
                count += 1
            last = load_object(read_text(bundle.folder / page_name(count)), "a kept page")
            if type(since := last.get("next_events_since")) is int and since > 0:
                return count, since
        bundle.drop_dossier()
        return 0, 0

    def keep(self, bundle: Bundle, record: Record, restored: int) -> None:
        """Those that can no longer change, of a record that has been verified. A full disk only costs time."""
        final = next((n for n, page in enumerate(record.pages) if not _is_final(page)), 0)
        if restored and final <= restored:
            return
        sizes = sorted({page.document["checkpoint"]["tree_size"] for page in record.pages[:final]})
        names = [*map(proof_name, sizes, sizes[1:]), *map(page_name, range(1, final + 1))]
        with suppress(OSError):
            if not restored:
                shutil.rmtree(self._folder, ignore_errors=True)
            for name in names:
                if not (self._folder / name).exists():
                    self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                    write_atomic(self._folder / name, (bundle.folder / name).read_bytes())


def _is_final(page: Page) -> bool:
    """The last page grows, and an event that is newer than its page's head has yet to get its proof."""
    proved = all(event.leaf_index is not None for event in page.events if event.hash)
    return page.has_more and proved and bool(page.document.get("checkpoint"))
