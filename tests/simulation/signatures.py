"""For speed: bytes that were signed or verified once in a seed are not verified again under the same key."""

from contextlib import contextmanager
from unittest.mock import patch

from witness.core import ed25519
from witness.f916 import lines


@contextmanager
def remembered():
    sign, verify, valid = ed25519.crypto_sign, ed25519.crypto_sign_open, set()
    check, checked = lines.line_signed_by, {}

    def signing(message, secret):
        valid.add((signed := sign(message, secret), secret[32:]))
        return signed

    def verifying(signed, key):
        if (signed, key) not in valid:
            verify(signed, key)
            valid.add((signed, key))

    def checking(line, key):
        if (both := (repr(line), key)) not in checked:
            checked[both] = check(line, key)
        return checked[both]

    with (
        patch.multiple(ed25519, crypto_sign=signing, crypto_sign_open=verifying),
        patch.object(lines, "line_signed_by", checking),
    ):
        yield
