"""Many seeds, side by side. Each batch has a process and a folder of its own, so nothing builds up."""

import faulthandler
import gc
import multiprocessing
import sys
from collections import deque
from multiprocessing.connection import wait
from tempfile import TemporaryDirectory

BATCH = 250

_FORK = multiprocessing.get_context("fork")


def _work(check, seeds, folder, limit, results):
    gc.disable()
    for seed in seeds:
        gc.freeze()  # so that each collection looks at one seed's objects only
        faulthandler.dump_traceback_later(limit, exit=True, file=sys.__stderr__)
        results.send(check(seed, folder))
        gc.collect()


class _Batch:
    def __init__(self, check, seeds, within, limit):
        self.seeds, self.done = seeds, 0
        self._folder = TemporaryDirectory(prefix="simulation-", dir=within)
        self.results, theirs = _FORK.Pipe(duplex=False)
        self._process = _FORK.Process(target=_work, args=(check, seeds, self._folder.name, limit, theirs))
        self._process.start()
        theirs.close()

    def close(self):
        self._process.kill()
        self._process.join()
        self._process.close()
        self.results.close()
        self._folder.cleanup()


def results(check, seeds, *, processes, limit, within):
    """As each seed ends: the seed, what `check(seed, folder)` gave, and the seeds of a batch that it has ended.

    A seed that takes more than `limit` seconds, or ends its process, gives words that say so.
    """
    size = max(1, min(BATCH, -(-len(seeds) // processes)))
    waiting, running = deque(seeds[at : at + size] for at in range(0, len(seeds), size)), {}
    try:
        while waiting or running:
            while waiting and len(running) < processes:
                batch = _Batch(check, waiting.popleft(), within, limit)
                running[batch.results] = batch
            for pipe in wait([*running]):
                batch = running[pipe]
                seed, batch.done = batch.seeds[batch.done], batch.done + 1
                rest = batch.seeds[batch.done :]
                try:
                    found, ended = pipe.recv(), not rest
                except EOFError:
                    found, ended = f"its process died, or it took more than {limit:g} s", True
                    waiting.extendleft([rest] if rest else [])
                if ended:
                    running.pop(pipe).close()
                yield seed, found, batch.seeds[: batch.done] if ended else None
    finally:
        for batch in running.values():
            batch.close()
