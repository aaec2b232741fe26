"""A pytest plugin that finds which tests reach which lines, and then tries mutants on those tests alone.

Each mutant gets a fork of this process, in which its function's code is replaced. Limits are in CPU time, so
that a busy machine kills no mutant. Only a test that waits for ever is ended by the clock, and that is said.
"""

import ast
import gc
import marshal
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from functools import cache
from types import CodeType, FunctionType

import pytest

from tests.mutation.mutants import ROOT

SURVIVED, LOOPED, HUNG = "survived", "looped", "hung"
OPTIONS = ["-q", "--tb=short", "--timeout=0", "--capture=sys"]
OPTIONS += [f"-pno:{plugin}" for plugin in ("cacheprovider", "xdist", "logging", "warnings")]
# A kill must not rest on chance, or on data that is not in the repository.
OPTIONS += ["-m", "not hypothesis", "-k", "not public_vectors"]

_LONGEST_WAIT = 30  # seconds, for one test
_MEMORY = 4 << 30


class Trials:
    def __init__(self, sources, mutants, scratch, earlier, report):
        """`earlier` gives the test that last killed a mutant. `report` takes a mutant and what became of it."""
        self._paths = {str(source.path) for source in sources}
        self._mutants, self._scratch, self._earlier, self._report = mutants, scratch, earlier, report
        self._reaching = defaultdict(Counter)  # by file and line: how often each test runs it
        self._seconds = {}
        self._kills = defaultdict(Counter)  # by file, and by function and statement
        self._pipe = None  # in a fork

    def pytest_runtestloop(self, session):
        for item in session.items:
            self._trace(item)
        if session.testsfailed or not session.items:
            return True
        self._functions = {
            (each.__code__.co_filename, each.__code__.co_qualname): each
            for each in gc.get_objects()
            if type(each) is FunctionType and each.__code__.co_filename in self._paths
        }
        gc.collect()
        gc.freeze()
        if (outcome := self._in_a_fork(lambda: None, session.items)) != SURVIVED:
            pytest.exit(f"the unchanged code fails in a fork: {outcome}", 2)
        for mutant in self._mutants:
            self._report(mutant, self._try(mutant))
        return True

    def _trace(self, item):
        def line(frame, event, _):
            self._reaching[frame.f_code.co_filename, frame.f_lineno][item] += 1
            return line

        began = time.process_time()
        sys.settrace(lambda frame, *_: line if frame.f_code.co_filename in self._paths else None)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        sys.settrace(None)
        self._seconds[item] = time.process_time() - began

    def _try(self, mutant):
        path = str(mutant.source.path)
        places = [(path, mutant.statement), (path, mutant.function), path]
        alike = self._alike(mutant.source, mutant.lines)
        items = sorted(
            self._tests_of(mutant),
            key=lambda item: (
                not item.nodeid.startswith(self._earlier.get(mutant.name, SURVIVED)),
                self._seconds[item] * alike[item] / self._odds(item, mutant, places),
            ),
        )
        old, new = self._functions.get((path, mutant.function)), _code_in(mutant.compile(), mutant.function)
        if not items:
            outcome = SURVIVED
        elif old and old.__code__.co_freevars == new.co_freevars:
            outcome = self._in_a_fork(lambda: setattr(old, "__code__", new), items)
        else:  # collecting takes most of the time, so the likeliest killer is tried alone first
            outcome = self._in_a_new_process(mutant, items[:1])
            outcome = self._in_a_new_process(mutant, items) if outcome == SURVIVED else outcome
        for place in places:
            self._kills[place][outcome] += 1
        self._kills[path][outcome.partition("::")[0].rpartition("/")[2]] += 1
        return outcome

    @cache  # noqa: B019 (there is one instance)
    def _alike(self, source, lines):
        """How many tests take the same way through these lines as each. Most pass by only while setting up."""
        counts = [found for line in lines if (found := self._reaching.get((str(source.path), line)))]
        ways = {item: tuple(count[item] for count in counts) for item in self._seconds}
        sizes = Counter(ways.values())
        return {item: sizes[way] for item, way in ways.items()}

    def _odds(self, item, mutant, places):
        here, nearby, in_file = (self._kills[place][item.nodeid] for place in places)
        named = mutant.source.path.stem in item.path.stem
        neighbours = self._kills[places[-1]][item.path.name]
        return 1 + 10 * named + neighbours / 4 + 200 * here + 40 * nearby + 2 * in_file

    def _tests_of(self, mutant):
        path = str(mutant.source.path)
        if not mutant.function and not isinstance(mutant.statement, ast.FunctionDef | ast.AsyncFunctionDef):
            found = {item for (file, _), items in self._reaching.items() if file == path for item in items}
            return found or {*self._seconds}
        for node in (mutant.node, mutant.statement):  # a constant may have no line of its own
            lines = range(node.lineno, node.end_lineno + 1)
            if found := {item for line in lines for item in self._reaching.get((path, line), ())}:
                return found
        return set()

    def _in_a_fork(self, mutate, items):
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                self._pipe = writer
                os.chdir(self._scratch)
                resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
                mutate()
                for item, following in zip(items, [*items[1:], None], strict=True):
                    signal.setitimer(signal.ITIMER_PROF, 1 + 5 * self._seconds[item])
                    signal.alarm(_LONGEST_WAIT)
                    item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
                os.write(writer, SURVIVED.encode())
            finally:
                os._exit(0)
        os.close(writer)
        with os.fdopen(reader) as pipe:
            said = pipe.read()
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        for folder in (self._scratch / "tests").iterdir():
            folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)
        return said or {-signal.SIGPROF: LOOPED, -signal.SIGALRM: HUNG}[code]

    def _in_a_new_process(self, mutant, items):
        command = [sys.executable, "-m", "tests.mutation.imported", mutant.source.module, *OPTIONS, "-x"]
        command += [f"--timeout={_LONGEST_WAIT}", f"--basetemp={self._scratch / 'imported'}"]
        command += dict.fromkeys(item.nodeid.partition("[")[0] for item in items)
        done = subprocess.run(command, cwd=ROOT, input=marshal.dumps(mutant.compile()), capture_output=True)
        said = (done.stdout + done.stderr).decode(errors="replace")
        if not done.returncode:
            return SURVIVED
        if not (failed := re.search(r"^(?:FAILED|ERROR) (\S+)|^ImportError while loading", said, re.M)):
            pytest.exit(f"cannot try {mutant.name}: {said}", 2)
        return HUNG if "Failed: Timeout" in said else failed[1] or "import"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        if self._pipe and call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            os.write(self._pipe, item.nodeid.encode())
            os._exit(0)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report):
        return ("", "", "") if not report.failed else None


def _code_in(code, qualname):
    if code.co_qualname == qualname:
        return code
    inner = (_code_in(each, qualname) for each in code.co_consts if isinstance(each, CodeType))
    return next(filter(None, inner), None)
