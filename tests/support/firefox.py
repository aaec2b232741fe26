"""Debian's Firefox, driven by WebDriver BiDi, which is JSON over a WebSocket."""

import asyncio
import json
import os
import re
import signal
from contextlib import asynccontextmanager

import aiohttp

from tests.support.outside import program


class Tab:
    def __init__(self, socket):
        self._socket = socket
        self._asked = 0
        self.context = None

    async def ask(self, method, **params):
        self._asked += 1
        await self._socket.send_json({"id": self._asked, "method": method, "params": params})
        while (answer := await self._socket.receive_json()).get("id") != self._asked:
            pass
        assert answer["type"] == "success", answer
        return answer["result"]

    async def goto(self, url):
        await self.ask("browsingContext.navigate", context=self.context, url=url, wait="complete")

    async def evaluate(self, expression):
        """For an expression that gives a string or a number."""
        found = await self.ask(
            "script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=True
        )
        assert found["type"] == "success", found
        return found["result"].get("value")

    async def press_enter_on(self, selector):
        await self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")
        keys = [{"type": kind, "value": "\ue007"} for kind in ("keyDown", "keyUp")]
        actions = [{"type": "key", "id": "keyboard", "actions": keys}]
        await self.ask("input.performActions", context=self.context, actions=actions)


@asynccontextmanager
async def firefox(profile, downloads, closed_port):
    """Whatever it would fetch from elsewhere than loopback goes to a proxy at `closed_port`."""
    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
        "network.proxy.type": 1,
        "network.proxy.http": "127.0.0.1",
        "network.proxy.http_port": closed_port,
        "network.proxy.ssl": "127.0.0.1",
        "network.proxy.ssl_port": closed_port,
        "network.proxy.allow_bypass": False,
        "network.proxy.failover_direct": False,
        "network.dns.forceResolve": "127.0.0.1",
        "network.trr.mode": 5,
        "network.captive-portal-service.enabled": False,
        "network.connectivity-service.enabled": False,
    }
    profile.mkdir()
    (profile / "user.js").write_text(
        "".join(
            f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items()
        )
    )
    process = await asyncio.create_subprocess_exec(
        *(program("firefox-esr"), "--headless", "--no-remote", "--profile", profile),
        "--remote-debugging-port=0",
        env=os.environ | {"HOME": str(profile)},
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        while not (address := re.search(rb"ws://\S+", line := await process.stderr.readline())):
            assert line, "Firefox ended before it listened"
        async with (
            aiohttp.ClientSession() as http,
            http.ws_connect(f"{address[0].decode()}/session") as socket,
        ):
            tab = Tab(socket)
            await tab.ask("session.new", capabilities={})
            tab.context = (await tab.ask("browsingContext.create", type="tab"))["context"]
            yield tab
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
