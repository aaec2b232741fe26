"""The ways in which people copy a folder. They are real copies, with new inodes where the real tools make them."""

import io
import os
import shutil


def files_in(folder):
    """By relative path, without the names that begin with a dot."""
    return dict(_walk(folder, "")) if folder.is_dir() else {}


def _walk(folder, prefix):
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/")
        else:
            with io.FileIO(entry.path) as file:
                yield prefix + entry.name, file.read()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def remove(folder):
    shutil.rmtree(folder, ignore_errors=True)


def replace(source, target):
    """`rm -r target; cp -a source target`"""
    remove(target)
    copy_over(source, target)


def copy_over(source, target):
    """`cp -a source/. target`: a file that exists keeps its inode, and one that the source lacks stays."""
    if source.exists():
        shutil.copytree(source, target, dirs_exist_ok=True)


def unpack(source, target):
    """`tar x` of an archive without dot files: each file in it is made anew, and the others stay."""
    for name in files_in(source):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).unlink(missing_ok=True)
        shutil.copy2(source / name, target / name)
