"""The page in Firefox, whose rules for downloads and for the content policy are its own."""

import asyncio
import shlex

from tests.support.command import wait_for, witness
from tests.support.firefox import firefox
from tests.support.page import LATER, show_a_fork

VISIBILITY = "getComputedStyle(document.querySelector('#aged')).visibility"


async def test_the_evidence_can_be_saved_from_either_copy_with_the_keyboard(world, serve, tmp_path, port):
    node = await serve()
    await show_a_fork(node)
    (downloads := tmp_path / "downloads").mkdir()

    async with firefox(tmp_path / "profile", downloads, port) as tab:
        for url in ((node.config.node.public_dir / "index.html").as_uri(), f"{node.served_at}/"):
            await tab.goto(url)
            words = shlex.split(await tab.evaluate("document.querySelector('.incident textarea').value"))[1:]
            saved = downloads / words[2]
            await tab.press_enter_on(".incident .button")
            await asyncio.to_thread(wait_for, lambda saved=saved: saved.exists() and saved.stat().st_size)
            assert witness(*words[:2], saved, *words[3:]).code == 0
            saved.unlink()

        assert await tab.evaluate(VISIBILITY) == "hidden"
        await tab.evaluate(LATER)
        assert await tab.evaluate(VISIBILITY) == "visible"
