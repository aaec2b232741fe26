"""The git program and a remote, in memory. Like git, it compares commits and never what they hold.

A clone keeps its HEAD and its index in `.git`, so a copied folder takes them along.
"""

from fnmatch import fnmatch
from hashlib import sha1
from pathlib import Path

from tests.simulation import folders
from witness.system.process import Finished

BRANCH = "refs/heads/main"


class _Refused(Exception):
    """An exit status of 1."""


class Repository:
    def __init__(self, folder):
        self.blobs, self.trees, self.commits = {}, {}, {}  # by id: the bytes; the files; the tree and parents
        self.tip = self.commit(self.tree({}))

    def files(self, id=None):
        id = id or self.tip
        return self.trees[self.commits[id][0] if id in self.commits else id]

    def clone(self, folder):
        refs = {"HEAD": self.tip, "FETCH_HEAD": self.tip, "index": self.commits[self.tip][0]}
        folders.write_files(folder, self.files() | {f".git/{name}": id.encode() for name, id in refs.items()})

    def run(self, words, folder, stdin, variables):
        while words[0] == "-c":
            words = words[2:]
        clone = _Clone(self, folder, variables.get("GIT_INDEX_FILE"))
        try:
            return Finished(0, clone.answer([word for word in words if word != "--quiet"], stdin), "")
        except _Refused as refusal:
            return Finished(1, "", str(refusal))

    def blob(self, content):
        self.blobs[id := sha1(content).hexdigest()] = content
        return id

    def tree(self, files):
        id = sha1(b"\0".join(name.encode() + b"\0" + files[name] for name in sorted(files))).hexdigest()
        self.trees[id] = files
        return id

    def commit(self, tree, *parents):
        self.commits[id := f"{len(self.commits) + 1:040x}"] = tree, parents
        return id

    def ancestors(self, id):
        """With itself."""
        return {id}.union(*map(self.ancestors, self.commits[id][1]))


class _Clone:
    def __init__(self, repository, folder, index):
        self._repository, self._folder, self._index = repository, folder, index or "index"

    def answer(self, words, stdin):
        repository, listed = self._repository, [*filter(None, stdin.decode().replace("\n", "\0").split("\0"))]
        match words:
            case ["remote", "get-url", _]:
                return "https://git.example/witness\n"
            case ["symbolic-ref", "HEAD"]:
                return f"{BRANCH}\n"
            case ["rev-parse", "--show-prefix"] | ["update-index", "-q", "--refresh"]:
                return ""
            case ["rev-parse", "--path-format=absolute", *folders_asked]:
                return f"{self._folder.absolute()}/.git\n" * len(folders_asked)
            case ["config", "--bool", _]:
                raise _Refused
            case ["ls-remote", *options]:
                default = f"ref: {BRANCH}\tHEAD\n{repository.tip}\tHEAD\n" * ("--symref" in options)
                return f"{default}{repository.tip}\t{BRANCH}\n"
            case ["fetch", _, _]:
                self._set("FETCH_HEAD", repository.tip)
            case ["push", _, spec]:
                if repository.tip not in repository.ancestors(id := self._id(spec.partition(":")[0])):
                    raise _Refused("! [rejected] (non-fast-forward)")
                repository.tip = id
            case ["cat-file", "-e", name]:
                here = repository.ancestors(self._id("HEAD")) | repository.ancestors(self._id("FETCH_HEAD"))
                if name.removesuffix("^{commit}") not in here:
                    raise _Refused("fatal: not a valid object name")
            case ["rev-parse", name] | ["rev-parse", "--verify", name]:
                return f"{self._id(name)}\n"
            case ["merge-base", one, other]:
                return f"{self._base(one, other)}\n"
            case ["ls-tree", "-rz", "--name-only", "--full-tree", commit]:
                return "\0".join(self._files(commit))
            case ["ls-files", "-z", "--others"]:
                return "\0".join(folders.files_in(self._folder).keys() - self._files(self._index).keys())
            case ["diff", "-z", "--name-only", "--no-renames", "--relative", *rest]:
                return "\0".join(self._diff(*rest))
            case ["hash-object", "-w", "--no-filters", "--stdin-paths"]:
                return "".join(f"{repository.blob(Path(path).read_bytes())}\n" for path in listed)
            case ["read-tree", commit]:
                self._set(self._index, self._id(f"{commit}^{{tree}}"))
            case ["update-index", "-z", "--index-info"]:
                added = {entry[48:]: repository.blobs[entry[7:47]] for entry in listed}
                self._set(self._index, repository.tree(self._files(self._index) | added))
            case ["checkout-index", prefix, "-z", "--stdin"]:
                files = self._files(self._index)
                folders.write_files(Path(prefix.partition("=")[2]), {name: files[name] for name in listed})
            case ["write-tree"]:
                return f"{self._id(self._index)}\n"
            case ["commit-tree", "-p", parent, "-m", _, tree]:
                return f"{repository.commit(tree, parent)}\n"
            case ["merge-tree", "--write-tree", "--allow-unrelated-histories", ours, theirs]:
                return f"{self._merge(ours, theirs)}\n"
            case ["update-ref", "HEAD", new, old]:
                if self._id("HEAD") != old:
                    raise _Refused("fatal: cannot lock ref 'HEAD'")
                self._set("HEAD", new)
            case ["reset", "--keep", commit]:
                self._reset(commit)
            case _:
                raise NotImplementedError(f"git {' '.join(words)}")
        return ""

    def _id(self, name):
        if name.endswith("^{tree}"):
            return self._repository.commits[self._id(name.removesuffix("^{tree}"))][0]
        return name if len(name) == 40 and name.isalnum() else self._folder.joinpath(".git", name).read_text()

    def _set(self, name, id):
        self._folder.joinpath(".git", name).write_text(id)

    def _files(self, name):
        return self._repository.files(self._id(name))

    def _diff(self, old, *rest):
        """With one commit, against those files of the work tree that the index knows."""
        if rest and rest[0] != "--":
            new, *rest = self._files(rest[0]), *rest[1:]
        else:
            tracked = self._files(self._index)
            new = {
                name: content for name, content in folders.files_in(self._folder).items() if name in tracked
            }
        names = _changed(self._files(old), new)
        return [name for name in names if any(fnmatch(name, pattern) for pattern in rest[1:] or "*")]

    def _base(self, one, other):
        return max(self._repository.ancestors(self._id(one)) & self._repository.ancestors(self._id(other)))

    def _merge(self, ours, theirs):
        base, ours, theirs = map(self._files, (self._base(ours, theirs), ours, theirs))
        if _changed(base, ours) & _changed(base, theirs) & _changed(ours, theirs):
            raise _Refused("CONFLICT")
        return self._repository.tree(ours | {name: theirs[name] for name in _changed(base, theirs)})

    def _reset(self, commit):
        old, new, present = self._files("HEAD"), self._files(commit), folders.files_in(self._folder)
        if _changed(old, new) & _changed(old, present) & present.keys():
            raise _Refused("error: an entry is not up to date")
        folders.write_files(self._folder, {name: new[name] for name in _changed(old, new)})
        self._set("HEAD", commit)
        self._set("index", self._id(f"{commit}^{{tree}}"))


def _changed(old, new):
    return {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
