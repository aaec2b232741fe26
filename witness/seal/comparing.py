"""Holding a file or a folder against the digest that was sealed, and saying how it differs."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from witness.f916.seals import Seal
from witness.seal.content import Content
from witness.seal.digest import Method, methods_for, named_key, near_miss
from witness.seal.digest_keys import find_key
from witness.seal.folder import Changes, Folder, changes
from witness.seal.memory import Memory
from witness.seal.outcomes import Quarantine, Reason
from witness.verify.report import Report


@dataclass(frozen=True, slots=True)
class Found:
    content: Content
    digest_key: bytes | None  # that the caller named
    agent_key: Path | None

    def require_equal(self, seal: Seal, older: Collection[str], memory: Memory, report: Report) -> None:
        """Raises `Quarantine`, or `Stop` for want of the key."""
        content, what = self.content, "folder" if isinstance(self.content, Folder) else "file"
        methods = methods_for(content, self.digest_key)
        wanted = named_key(seal.digest)
        if wanted and all(each.digest(content) != seal.digest for each in methods):
            key = find_key(wanted, self.digest_key, memory, self.agent_key)
            methods = [Method(key, seal.label), *methods]
        digests = [method.digest(content) for method in methods]
        report.facts["hash"] = digest = seal.digest if seal.digest in digests else digests[0]
        if digest == seal.digest and not (isinstance(content, Folder) and content.irregular):
            if isinstance(content, Folder):
                memory.keep_manifest(content.manifest)
            return report.passed(f"hash  the {what} gives {digest}, as event {seal.event.id} sealed")

        changed = None
        text = f"the {what} gives {digest[:12]}…, but the latest seal is of {seal.digest[:12]}…"
        if wanted:  # such digests all begin alike
            text = f"the {what} is not what event {seal.event.id} sealed"
        if difference := near_miss(content, methods, seal.digest):
            text += f"; it differs only in {difference}, which is still a mismatch"
        elif any(each in older for each in digests):
            text += "; it is an older sealed version"
        if isinstance(content, Folder):
            changed = _changes(content, seal, methods, memory)
            report.facts["changes"] = changed and changed._asdict()
            text += (
                f"; {changed}"
                if changed
                else f"; to name the files, copy {memory.manifest} from where it was sealed"
            )
        raise Quarantine(Reason.MISMATCH, text, report.verdict, changes=changed)


def _changes(found: Folder, seal: Seal, methods: list[Method], memory: Memory) -> Changes | None:
    """The kept manifest is believed only if it gives the sealed digest."""
    with suppress(OSError):
        sealed = memory.manifest.read_bytes()
        if any(method.digest(sealed) == seal.digest for method in methods):
            return changes(sealed, found.manifest)
    return None
