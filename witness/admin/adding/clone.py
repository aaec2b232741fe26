"""The git clone that holds `public_dir`, and a remote in it for a new publisher."""

import re
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import chain, count
from pathlib import Path

from witness.config.schema import Config
from witness.core.errors import LocalError, Outage
from witness.keys import secret_variables
from witness.system.process import Finished, Launcher

_DEADLINE = 60.0
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
    "EMAIL": "witness@localhost",
    "GIT_AUTHOR_NAME": "witness",
    "GIT_COMMITTER_NAME": "witness",
}


class Clone:
    def __init__(self, config: Config) -> None:
        self._folder = config.node.public_dir
        self._launcher = Launcher(self._folder, _DEADLINE, secret_variables(config))

    @asynccontextmanager
    async def remote(self, given: str, branch: str | None) -> AsyncIterator[str]:
        """The name of a remote, from its name or URL. What is made for a URL goes again if the block fails."""
        if re.fullmatch(r"\w[\w.-]*", given):
            yield given
            return
        url = str(Path(given).absolute()) if given.startswith(".") else given
        top = (await self._try("rev-parse", "--show-toplevel")).output.strip()
        names = (await self._git("remote")).split() if top else []
        for name in names:
            if await self._git("config", f"remote.{name}.url") == url:
                yield name
                return
        if top and not self._folder.samefile(top):
            raise LocalError(
                f"public_dir is in the clone {top}, all of whose commits would be published too. If they "
                "may be, add the remote there with `git remote add NAME URL`, and give --git NAME."
            )
        name = next(n for n in chain(["origin"], map("copy-{}".format, count(1))) if n not in names)
        async with AsyncExitStack() as undo:
            if not (self._folder / ".git").exists():
                undo.callback(shutil.rmtree, self._folder / ".git", ignore_errors=True)
                await self._git("init", "--quiet", f"--initial-branch={branch or 'main'}")
            settings = await self._git("rev-parse", "--git-path", "config")
            (self._folder / settings).chmod(0o600)  # the URL may hold a token
            await self._git("remote", "add", "--", name, url)
            undo.push_async_callback(self._try, "remote", "remove", name)
            yield name
            undo.pop_all()

    async def check_push(self, remote: str) -> None:
        """A dry run logs in for writing, and sends nothing. The remote's rules for a branch are not met yet."""
        commit = await self._git("commit-tree", "-m", "A trial", await self._git("mktree"))
        await self._git("push", "--dry-run", "--no-verify", remote, f"{commit}:refs/heads/trial-{commit}")

    async def _git(self, *words: str) -> str:
        done = await self._try(*words)
        if done.code:
            raise Outage(f"git {words[0]} ended with {done.complaint()}")
        return done.output.strip()

    async def _try(self, *words: str) -> Finished:
        return await self._launcher.run(["git", *words], variables=_VARIABLES)
