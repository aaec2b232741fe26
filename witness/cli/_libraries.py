"""Importing two libraries without the work that they do for features which no command uses.

This changes them for the whole process, so it is for commands, and not for the Python API.
"""

import os
import sys
from importlib import import_module


def import_structlog() -> None:
    """It imports most of rich if it can, for its tracebacks."""
    hidden = sys.modules.setdefault("rich", None) is None  # type: ignore[arg-type]
    try:
        import_module("structlog")
    finally:
        if hidden:
            del sys.modules["rich"]


def import_aiohttp() -> None:
    """It parses every CA certificate twice, for two TLS contexts. `witness.system.client` brings its own."""
    named = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        import_module("aiohttp")
    finally:
        del os.environ["SSL_CERT_FILE"]
        if named is not None:
            os.environ["SSL_CERT_FILE"] = named
