"""An event loop with no thread, no socket and no real time, so that a seed replays exactly."""

import asyncio


class Loop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._selector, self._now = self, 0.0

    def time(self):
        return self._now

    def select(self, timeout):
        """With nothing to run, it skips to the next timer."""
        if timeout is None:
            raise RuntimeError("deadlock: every task waits, and no timer is set")
        self._now += timeout

    def run_in_executor(self, executor, work, *arguments):
        result = self.create_future()

        def run():
            if not result.cancelled():
                try:
                    result.set_result(work(*arguments))
                except Exception as error:
                    result.set_exception(error)

        self.call_soon(run)
        return result

    async def sendfile(self, *_, **__):
        raise NotImplementedError  # aiohttp then writes the file itself

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass
