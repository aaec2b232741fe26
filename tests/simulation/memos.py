"""For speed: pure functions, each run once in a seed for the same arguments.

One belongs here only if nothing but its arguments decides its result, equal arguments are interchangeable, and
no caller changes what it gives. An error is never remembered.
"""

import sys
from contextlib import contextmanager
from functools import cache
from pathlib import PurePath
from unittest.mock import patch

from witness.core import encoding
from witness.signer import journal, signedlines
from witness.store import lines, logs, table
from witness.system import clock, urls


def _of_collections(function):
    memo = cache(function)
    return lambda *collections: memo(*map(tuple, collections))[:]


def _of_content_and_keys(function):
    memo = cache(function)
    return lambda content, keys: memo(content, tuple(keys))


def _of_paths(function):
    """By their text, which is quicker to compare."""
    memo = {}

    def join(path, name):
        if (key := (type(path), str(path), name)) not in memo:
            memo[key] = function(path, name)
        return memo[key]

    return join


_FUNCTIONS = {
    **dict.fromkeys((clock.iso, clock.day_of, urls.origin_of, urls.folder_of, encoding.b64url), cache),
    **dict.fromkeys((table.head_from, logs.state_from, lines._line), cache),
    **dict.fromkeys((signedlines.signed_lines, signedlines.damaged), _of_collections),
    journal.scan: _of_content_and_keys,
}


def _replace(swaps):
    """In every module of the product that has imported it."""
    for names in [vars(m) for name, m in sys.modules.items() if name.startswith(("witness.", "gossip."))]:
        for name in swaps.keys() & names.keys():
            old, new = swaps[name]
            if names[name] is old:
                names[name] = new


@contextmanager
def remembered():
    swaps = {function.__name__: (function, make(function)) for function, make in _FUNCTIONS.items()}
    _replace(swaps)
    try:
        with patch.object(PurePath, "__truediv__", _of_paths(PurePath.__truediv__)):
            yield
    finally:
        _replace({name: (memo, function) for name, (function, memo) in swaps.items()})
