"""Where publishers put a witness's files. Neither place may ever lose a line that it had."""

from pathlib import Path

from tests.simulation import folders, records
from tests.simulation.truth import hold
from witness.system.http import Response
from witness.system.process import Finished

_UNREACHABLE = Finished(1, "", "cannot reach the host")


class Destination:
    def __init__(self):
        self.files, self.down = {}, False
        self.decisions = set()  # the operator's, that it has ever held

    def _spared(self, node):
        return set()

    def _receive(self, node, files):
        hold(not node.is_stopped(), "A stopped node only watches", f"{node} published to {self}")
        lost = sorted(records.day_lines_in(self.files) - records.day_lines_in(files) - self._spared(node))
        self.files = files
        self.decisions |= records.decisions_in(files)
        node.let_out(self, records.lines_in(files))
        node.let_out_marks(self, records.marks_in(files))
        hold(not lost, "No record is overwritten", f"{node} took {records.seqs(lost)} from {self}")


class Remote(Destination):
    """It can be down, and it can take a push and lose its answer."""

    name = "git-1"

    def __init__(self, repository):
        super().__init__()
        self._repository, self.loses_answers = repository, False

    def __str__(self):
        return "the git remote"

    def clone(self, folder):
        folders.remove(folder)
        self._repository.clone(folder)

    def run(self, node, words, folder, stdin, variables):
        if self.down and {"ls-remote", "fetch", "push"}.intersection(words):
            return _UNREACHABLE
        before, done = self._repository.tip, self._repository.run(words, folder, stdin, variables)
        if self._repository.tip == before:
            return done
        self._receive(node, self._repository.files())
        return _UNREACHABLE if self.loses_answers else done


class Site(Destination):
    """A web host, to which a command copies. Like `rsync -a`, that overwrites and never deletes."""

    name = "command-1"

    def __init__(self):
        super().__init__()
        self.waived = set()  # lines that an adoption could not ask for, or that are of a second chain

    def __str__(self):
        return "the web host"

    def _spared(self, node):
        return records.day_lines_in(self.files) if node.witness.shares_blindly(self) else self.waived

    def copy(self, node, source):
        if self.down:
            return _UNREACHABLE
        self._receive(node, self.files | folders.files_in(Path(source)))
        return Finished(0, "", "")

    async def serve(self, request):
        if self.down:
            return Response(503)
        content = self.files.get(request.url.split("/", 3)[3])
        return Response(404) if content is None else Response(200, content)
