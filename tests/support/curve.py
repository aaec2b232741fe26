"""Ed25519 signatures that only a key's holder can make, and on which verifiers disagree."""

from hashlib import sha512
from itertools import count

from nacl import bindings

ORDER = 2**252 + 0x14DEF9DEA2F79CD65812631A5CF5D3ED
FIELD = 2**255 - 19


def little(number):
    return number.to_bytes(32, "little")


NEUTRAL, ORDER_TWO = little(1), little(FIELD - 1)
ORDER_EIGHT = little(0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826)
_SECRET = 0x1F916


def _point(scalar, torsion):
    plain = bindings.crypto_scalarmult_ed25519_base_noclamp(little(scalar))
    return bindings.crypto_core_ed25519_add(plain, torsion)


KEY, MIXED_KEY = _point(_SECRET, NEUTRAL), _point(_SECRET, ORDER_TWO)


def _signature(key, point, nonce, message, plus=0):
    challenge = int.from_bytes(sha512(point + key + message).digest(), "little") % ORDER
    return challenge, point + little((nonce + challenge * _SECRET) % ORDER + plus)


def _under_mixed_key(message, parity):
    made = (_signature(MIXED_KEY, _point(nonce, NEUTRAL), nonce, message) for nonce in count(1))
    return next(signature for challenge, signature in made if challenge % 2 == parity)


def _odd(point, nonce, plus=0):
    return lambda message: _signature(KEY, point, nonce, message, plus)[1]


# By name: the key, what signs a message under it, and whether OpenSSL accepts that.
ODDITIES = {
    "plain": (KEY, _odd(_point(7, NEUTRAL), 7), True),
    "smallOrderPoint": (KEY, _odd(NEUTRAL, 0), True),
    "mixedOrderKey": (MIXED_KEY, lambda message: _under_mixed_key(message, 0), True),
    "cofactored": (KEY, _odd(_point(7, ORDER_EIGHT), 7), False),
    "cofactoredKey": (MIXED_KEY, lambda message: _under_mixed_key(message, 1), False),
    "cofactoredSmallPoint": (KEY, _odd(ORDER_EIGHT, 0), False),
    "largeScalar": (KEY, _odd(_point(7, NEUTRAL), 7, ORDER), False),
    "largePoint": (KEY, _odd(little(FIELD + 1), 0), False),
    "negativeZero": (KEY, _odd(little(1 + 2**255), 0), False),
    "keyOffTheCurve": (little(2), _odd(_point(7, NEUTRAL), 7), False),
    "largeKey": (little(FIELD + 3), _odd(_point(7, NEUTRAL), 7), False),
}
