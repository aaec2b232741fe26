"""Publishing by commit and push, from the clone that holds `public_dir`.

Invariants:
- Nothing is forced, and nothing but the published files is committed.
- A push goes on top of the very commit that was last fetched. Git compares commits and not content, so the
  caller checks that commit's files in between.
- A commit is made aside, and joins the clone only once the remote has it. So neither the work tree nor a
  `git push` by hand shows a signature that is held back.
"""

import asyncio
import os
import re
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote, unquote_to_bytes

import structlog

from witness.core.custody import Remote
from witness.core.encoding import printable
from witness.core.errors import Outage
from witness.publish.destination import Edition, Fetched, Moved
from witness.publish.gitlocks import GitLocks
from witness.system.process import Finished, Launcher

logger = structlog.get_logger()

_RECORDS = ("*.jsonl", "*.json")
_ALWAYS_READ = ("journal.jsonl", "state.json")
# Without core.fsync, a power cut can leave empty objects and references.
_SETTINGS = ("-c", "core.autocrlf=false", "-c", "advice.pushUpdateRejected=false", "-c", "core.fsync=all")
_LOCKING = {"diff", "fetch", "push", "reset", "update-index", "update-ref"}
_LOCK_LIFE = 1.0  # seconds; longer than a git at work holds one
_MESSAGE = "Publish the witness's files"
_NAMES = ("-z", "--name-only", "--no-renames", "--relative")


class GitRemote:
    def __init__(self, launcher: Launcher, remote: str, branch: str | None, author: str) -> None:
        self._launcher = launcher  # in public_dir
        self._remote = remote
        self._branch = branch
        self._theirs = ""  # the remote's commit as last fetched; none in an empty repository
        self._pushed = ""
        self._prefix = ""  # of public_dir in the clone
        self._locks: GitLocks | None = None
        self._variables = {
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
            "GIT_AUTHOR_NAME": author,
            "GIT_COMMITTER_NAME": author,
            "EMAIL": os.environ.get("EMAIL") or "witness@localhost",  # user.email goes before it
        }

    async def fetch(self, into: Path, *, whole: bool) -> Fetched:
        """The remote's journal and state, and those of its other records that differ from the work tree's."""
        self._launcher.folder.mkdir(parents=True, exist_ok=True)
        target = await self._target()
        (await self._find_locks()).remove_abandoned()
        branches, default = await self._branches()
        self._theirs = theirs = branches.get(target, "")
        digest = _digest_of(await self._git("remote", "get-url", self._remote))
        self._prefix = await self._git("rev-parse", "--show-prefix")
        remote = str(Remote(self._remote, digest, target, quote(os.fsencode(f"/{self._prefix}"))))
        if not theirs:
            return Fetched(remote=remote, fetch_from=self._fetch_from)
        held = await self._names_in(theirs, target, self._prefix)
        names = _split(await self._git("diff", *_NAMES, theirs, "--", *_RECORDS))
        ours = theirs == self._pushed and not whole
        if names := held & (names - {*_ALWAYS_READ} if ours else names | {*_ALWAYS_READ}):
            await self._extract(theirs, self._prefix, names, into)
        base = await self._base(await self._head())
        changed = frozenset(_split(await self._git("diff", *_NAMES, base, theirs)))
        return Fetched(
            changed, remote, partial(self._is_default, target, default, branches), self._fetch_from
        )

    async def _is_default(self, target: str, default: str, branches: dict[str, str]) -> bool:
        if self._branch or target == default:
            return True
        for name, commit in branches.items():
            if name != target and {*_ALWAYS_READ} & await self._names_in(commit, name, self._prefix):
                return False
        return True

    async def _fetch_from(self, place: Remote, into: Path) -> None:
        commit = (await self._branches())[0].get(place.branch)
        prefix = os.fsdecode(unquote_to_bytes(place.folder[1:]))
        names = await self._names_in(commit, place.branch, prefix) if commit else set()
        if commit and (records := {name for name in names if name.endswith((".json", ".jsonl"))}):
            await self._extract(commit, prefix, records, into)

    async def _names_in(self, commit: str, branch: str, prefix: str) -> set[str]:
        """Of the files in that folder of the commit."""
        if (await self._try("cat-file", "-e", f"{commit}^{{commit}}")).code:
            await self._git("fetch", "--quiet", self._remote, branch)
        names = _split(await self._git("ls-tree", "-rz", "--name-only", "--full-tree", commit))
        return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}

    async def _extract(self, commit: str, prefix: str, names: set[str], into: Path) -> None:
        top = "../" * self._prefix.count("/")
        paths = b"\0".join(os.fsencode(top + prefix + name) for name in names)
        with TemporaryDirectory(dir=into.parent) as scratch:
            index, tree = f"{scratch}/index", Path(scratch, "tree")
            await self._git("read-tree", commit, index=index)
            words = ("-c", "core.symlinks=false", "checkout-index", f"--prefix={tree}/", "-z", "--stdin")
            await self._git(*words, stdin=paths, index=index)
            (tree / prefix).replace(into)

    async def send(self, edition: Edition) -> bool:
        target, head, theirs = await self._target(), await self._head(), self._theirs
        base = await self._base(head)
        with TemporaryDirectory() as scratch:
            entries = await self._entries(edition, base, head, Path(scratch))
            ours = commit = await self._with(head, entries, Path(scratch))
            if theirs and theirs != base:
                commit = await self._with(theirs, entries, Path(scratch))
                commit = await self._merged(ours, commit) if head and head != base else commit
        if (
            commit != theirs
            and (push := await self._try("push", "--quiet", self._remote, f"{commit}:{target}")).code
        ):
            moved = (await self._branches())[0].get(target, "") != theirs
            raise (Moved if moved else Outage)(f"git push ended with {push.complaint()}")
        self._pushed = commit
        try:
            await self._follow(head, ours, commit, entries)
        except Outage as outage:  # the next commit is made on the remote's all the same
            logger.warning("the files are published, but the clone was not updated", cause=str(outage))
        return commit != theirs

    async def check(self) -> None:
        await self._target()
        await self._branches()
        locks = await self._find_locks()
        if held := [lock for lock in locks.held() if not locks.is_abandoned(lock)]:
            await asyncio.sleep(_LOCK_LIFE)
            if lock := next(filter(Path.exists, held), None):
                raise Outage(f"the clone is locked. If no git is running there, delete {printable(lock)}")

    async def _find_locks(self) -> GitLocks:
        if not self._locks:
            listed = await self._git("rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir")
            name = sha256(self._remote.encode()).hexdigest()[:12]
            self._locks = GitLocks([*map(Path, listed.split("\n"))], name, self._launcher.deadline)
        return self._locks

    async def _target(self) -> str:
        """The remote's branch."""
        if (remote := await self._try("remote", "get-url", self._remote)).code:
            raise Outage(
                f"public_dir must be in a git clone with the remote {self._remote} ({remote.complaint()})"
            )
        if self._branch:
            return f"refs/heads/{self._branch}"
        if (current := await self._try("symbolic-ref", "--quiet", "HEAD")).code:
            raise Outage("the clone is on no branch; check one out, or set `branch` under [[publish]]")
        return current.output.strip()

    async def _branches(self) -> tuple[dict[str, str], str]:
        """The commit of each of the remote's branches, and which of them is its HEAD."""
        listed = await self._git("ls-remote", "--symref", self._remote, "HEAD", "refs/heads/*")
        default = re.search(r"^ref: (.+)\tHEAD$", listed, re.MULTILINE)
        branches = re.findall(r"^([0-9a-f]+)\t(refs/heads/.+)$", listed, re.MULTILINE)
        return {name: commit for commit, name in branches}, default[1] if default else ""

    async def _head(self) -> str:
        return (await self._try("rev-parse", "--quiet", "--verify", "HEAD")).output.strip()

    async def _base(self, head: str) -> str:
        """The last commit that the clone and the remote share, or else the empty tree."""
        if head and head == self._theirs:
            return head
        shared = (
            (await self._try("merge-base", head, self._theirs)).output.strip()
            if head and self._theirs
            else ""
        )
        return shared or await self._git("hash-object", "-t", "tree", "--stdin")

    async def _entries(self, edition: Edition, base: str, head: str, scratch: Path) -> bytes:
        """What we have changed, as blobs, for `update-index`."""
        # No --exclude-standard: a stray .gitignore must not keep a day file from the public.
        changed = _split(await self._git("ls-files", "-z", "--others"))
        for commit in {base, head or base}:
            changed |= _split(await self._git("diff", *_NAMES, commit))
        folder = self._launcher.folder.absolute()
        paths = {name: folder / name for name in changed.intersection(edition.names) if "\n" not in name}
        for number, (name, content) in enumerate(edition.overrides.items()):
            paths[name] = scratch / str(number)
            paths[name].write_bytes(content)
        listed = b"".join(os.fsencode(path) + b"\n" for path in paths.values())
        blobs = (await self._git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listed)).split()
        return b"".join(
            os.fsencode(
                f"{'100755' if path.stat().st_mode & 0o100 else '100644'} {blob}\t{self._prefix}{name}\0"
            )
            for (name, path), blob in zip(paths.items(), blobs, strict=True)
        )

    async def _with(self, parent: str, entries: bytes, scratch: Path) -> str:
        index = str(scratch / "index")
        await self._git("read-tree", parent or "--empty", index=index)
        await self._git("update-index", "-z", "--index-info", stdin=entries, index=index)
        return await self._commit(await self._git("write-tree", index=index), parent)

    async def _merged(self, ours: str, theirs: str) -> str:
        """The operator's own commits, as one, on top of the remote's."""
        merge = await self._try("merge-tree", "--write-tree", "--allow-unrelated-histories", ours, theirs)
        if merge.code:
            raise Outage(
                "the clone's commits do not merge with the remote's; stop the node and run `git pull`"
            )
        return await self._commit(merge.output.strip(), self._theirs)

    async def _commit(self, tree: str, parent: str) -> str:
        """The parent itself, if that has this tree."""
        if parent and tree == await self._git("rev-parse", f"{parent}^{{tree}}"):
            return parent
        signs = (await self._try("config", "--bool", "commit.gpgsign")).output.strip() == "true"
        options = [*(("-p", parent) if parent else ()), *(["-S"] if signs else [])]
        return await self._git("commit-tree", *options, "-m", _MESSAGE, tree)

    async def _follow(self, head: str, ours: str, commit: str, entries: bytes) -> None:
        """Move the clone to what was pushed. Of its files, only those that somebody else changed are written."""
        if commit != head:
            await self._git("update-index", "-z", "--index-info", stdin=entries)
            await self._git("update-ref", "HEAD", ours, head)
        if commit != ours:
            await self._try("update-index", "-q", "--refresh")
            await self._git("reset", "--quiet", "--keep", commit)

    async def _git(self, *words: str, stdin: bytes = b"", index: str | None = None) -> str:
        done = await self._try(*words, stdin=stdin, index=index)
        if done.code:
            raise Outage(f"git {_command(words)} ended with {done.complaint()}")
        return done.output.removesuffix("\n")

    async def _try(self, *words: str, stdin: bytes = b"", index: str | None = None) -> Finished:
        variables = self._variables | ({"GIT_INDEX_FILE": index} if index else {})
        locks = self._locks if _command(words) in _LOCKING else None
        with locks.running() if locks else nullcontext():
            done = await self._launcher.run(["git", *_SETTINGS, *words], stdin, variables)
            if done.code < 0:
                raise Outage(f"git {_command(words)} ended with {done.complaint()}")
        return done


def _digest_of(url: str) -> str:
    """Of the host and the path, so that it is the same over ssh and https, and with any credentials."""
    place = re.sub(r"^[a-z+]+://", "", url)
    place = re.sub(r"^[^/]*@", "", place)
    place = re.sub(r"^([^/:]+):(?:[0-9]+/|/)?", r"\1/", place)
    return sha256(os.fsencode(place.rstrip("/").removesuffix(".git").lower())).hexdigest()[:12]


def _command(words: Sequence[str]) -> str:
    return words[2] if words[0] == "-c" else words[0]


def _split(names: str) -> set[str]:
    return set(names.split("\0")) - {""}
