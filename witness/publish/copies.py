"""Taking in another copy of `public_dir`: a publisher's, a backup's, or one that the operator names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from witness.config.schema import Config
from witness.publish import records
from witness.publish.folder import PublicFiles
from witness.publish.receiptfiles import merge_receipts
from witness.runtime.context import Context


async def take_in(ctx: Context, folder: Path, source: str) -> records.Found:
    """What our key signed, and the evidence and receipts beside it."""
    public = ctx.part(PublicFiles)
    async with public.exclusive():
        found = await records.take_copy(ctx, folder, source)
        if found.of_another_key and not found.marks:  # what is merged stays published for good
            return found
        public.evidence.merge(folder)
    merge_receipts(ctx.config, folder)
    return found


@contextmanager
def scratch_folder(config: Config) -> Iterator[Path]:
    """An empty one, to fetch a copy into."""
    with TemporaryDirectory(prefix="fetched-", dir=config.node.state_dir) as scratch:
        (folder := Path(scratch, "files").absolute()).mkdir()
        yield folder
