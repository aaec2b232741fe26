"""Runs pytest with one module's code taken from standard input: for a changed constant or default."""

import marshal
import sys
from importlib.machinery import SourceFileLoader

import pytest

if __name__ == "__main__":
    module, *arguments = sys.argv[1:]
    code, get_code = marshal.loads(sys.stdin.buffer.read()), SourceFileLoader.get_code
    SourceFileLoader.get_code = lambda loader, name: code if name == module else get_code(loader, name)
    sys.exit(pytest.main(arguments))
