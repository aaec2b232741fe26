"""Publishing by commit and push, from the clone that holds `public_dir`.

Invariants:
- Nothing is forced, and nothing but the published files is committed.
- The day files and the state in the work tree are only ever read, so the node can go on writing them.
- If somebody else changed those on the remote, nothing is merged: two runners that share a key may have
  signed two histories, and choosing one would hide that. Nodes that share a store have one history, so
  each goes on from the other's files, unless that would drop a line of a day file.
"""

import os

from witness.core.encoding import printable
from witness.core.errors import Outage
from witness.system.process import Finished, Launcher

_ATTEMPTS = 3
_RECORDS = ("*.jsonl", "*.json")
_DAY_FILES = ("*/????-??-??.jsonl", ":!receipts")
_SETTINGS = ("-c", "core.autocrlf=false", "-c", "advice.pushUpdateRejected=false")


class GitRemote:
    def __init__(
        self, launcher: Launcher, remote: str, branch: str | None, author: str, *, shared_store: bool
    ) -> None:
        self._launcher = launcher  # in public_dir
        self._remote = remote
        self._branch = branch
        self._shared_store = shared_store
        self._variables = {
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
            "GIT_AUTHOR_NAME": author,
            "GIT_COMMITTER_NAME": author,
            "EMAIL": os.environ.get("EMAIL") or "witness@localhost",  # user.email goes before it
        }

    async def send(self, files: list[str]) -> None:
        target = await self._target()
        await self._commit(files)
        for _ in range(_ATTEMPTS):
            push = await self._try("push", "--quiet", self._remote, f"HEAD:{target}")
            if not push.code:
                return
            if not await self._rebase(target):
                break
        raise Outage(f"git push ended with {push.complaint()}")

    async def check(self) -> None:
        await self._target()
        await self._git("ls-remote", "--heads", self._remote)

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

    async def _commit(self, files: list[str]) -> None:
        # No --exclude-standard: a stray .gitignore must not keep a day file from the public.
        unstaged = await self._git("ls-files", "-z", "--modified", "--others")
        staged = await self._git("diff", "-z", "--cached", "--name-only", "--relative")
        if not (changed := set(f"{unstaged}\0{staged}".split("\0")).intersection(files)):
            return
        names = b"\0".join(b":(literal)" + os.fsencode(name) for name in changed)
        listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
        await self._git("add", "--force", *listed, stdin=names)
        await self._git("commit", "--quiet", "--message=Publish the witness's files", *listed, stdin=names)

    async def _rebase(self, target: str) -> bool:
        """Put our commits, as one, on top of the remote's. False if the remote has nothing new.

        `git rebase` would take the day files back in time while it works, so this builds the commit aside.
        """
        if (await self._try("fetch", "--quiet", self._remote, target)).code:
            return False
        theirs = await self._git("rev-parse", "FETCH_HEAD")
        base = (await self._try("merge-base", "HEAD", theirs)).output.strip()
        if base == theirs:
            return False
        base = base or await self._git("hash-object", "-t", "tree", "--stdin")
        foreign = await self._records_changed(base, theirs) & await self._records_changed("HEAD", theirs)
        merged = theirs
        if foreign and self._shared_store and await self._has_every_line_of(theirs):
            merged = await self._with_our_records(theirs)
        elif foreign:
            raise Outage(
                f"somebody else changed {printable(min(foreign))} on the remote, perhaps a second runner "
                "with this key. Nothing was merged or overwritten; see docs/runbook.md"
            )
        merge = await self._try("merge-tree", "--write-tree", "--allow-unrelated-histories", "HEAD", merged)
        if merge.code:
            raise Outage(
                "the clone's commits do not merge with the remote's; stop the node and run `git pull`"
            )
        tree, commit = merge.output.strip(), theirs
        if tree != await self._git("rev-parse", f"{theirs}^{{tree}}"):
            commit = await self._git("commit-tree", "-p", theirs, "-m", "Publish the witness's files", tree)
        await self._git("reset", "--quiet", "--keep", commit)
        return True

    async def _has_every_line_of(self, theirs: str) -> bool:
        counts = await self._git("diff", "--numstat", "--no-renames", theirs, "HEAD", "--", *_DAY_FILES)
        return all(line.split("\t")[1:2] == ["0"] for line in counts.split("\n") if line)

    async def _with_our_records(self, theirs: str) -> str:
        """A commit on top of `theirs` that has our version of each record that both have."""
        differing = ("diff", "-z", "--name-only", "--no-renames", "--relative", "--diff-filter=M")
        names = await self._git(*differing, theirs, "HEAD", "--", *_RECORDS)
        if not names:
            return theirs
        index = await self._git("rev-parse", "--path-format=absolute", "--git-path", "witness-index")
        listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
        await self._git("read-tree", theirs, index=index)
        await self._git("reset", "--quiet", "HEAD", *listed, stdin=os.fsencode(names), index=index)
        tree = await self._git("write-tree", index=index)
        return await self._git("commit-tree", "-p", theirs, "-m", "Go on from another node's files", tree)

    async def _records_changed(self, old: str, new: str) -> set[str]:
        names = await self._git(
            "diff", "-z", "--name-only", "--no-renames", "--relative", old, new, "--", *_RECORDS
        )
        return set(names.split("\0")) - {""}

    async def _git(self, *words: str, stdin: bytes = b"", index: str | None = None) -> str:
        done = await self._try(*words, stdin=stdin, index=index)
        if done.code:
            raise Outage(f"git {words[0]} ended with {done.complaint()}")
        return done.output.removesuffix("\n")

    async def _try(self, *words: str, stdin: bytes = b"", index: str | None = None) -> Finished:
        variables = self._variables | ({"GIT_INDEX_FILE": index} if index else {})
        return await self._launcher.run(["git", *_SETTINGS, *words], stdin, variables)
