"""The group operations of the built-in engine, all by libsodium: hashing onto Curve25519, and X25519."""

import hashlib
import os
from itertools import accumulate

from nacl.bindings import crypto_core_ed25519_from_uniform, crypto_scalarmult
from nacl.exceptions import CryptoError

POINT = 32  # bytes
_FIELD = 2**255 - 19
_Y_BITS = 2**255 - 1


class InvalidPoint(Exception):
    pass


def to_points(values: bytes, width: int) -> bytes:
    """Maps each value into the curve's subgroup of prime order, with Elligator 2.

    A digest used as a point would lie on the curve's twist half of the time, and blinding does not hide which.
    """
    ys = [
        int.from_bytes(crypto_core_ed25519_from_uniform(hashlib.sha256(values[at : at + width]).digest()), "little")
        & _Y_BITS
        for at in range(0, len(values), width)
    ]
    # libsodium gives Edwards points, and X25519 takes u = (1 + y) / (1 - y) (RFC 7748, section 4.1). Its own
    # conversion checks the subgroup again, at twice the cost of the mapping. Here a batch shares one inversion.
    products = list(accumulate(ys, lambda product, y: product * (1 - y) % _FIELD, initial=1))
    inverse = pow(products.pop(), -1, _FIELD)
    points = []
    for y, product in zip(reversed(ys), reversed(products), strict=True):
        points.append((inverse * product % _FIELD * (1 + y) % _FIELD).to_bytes(POINT, "little"))
        inverse = inverse * (1 - y) % _FIELD
    return b"".join(reversed(points))


class Blinder:
    """A secret scalar, for one intersection."""

    def __init__(self) -> None:
        self._secret = os.urandom(32)

    def blind(self, points: bytes) -> bytes:
        """X25519 is safe on any input. It refuses the points of small order, which would blind to zero."""
        secret = self._secret
        try:
            return b"".join([crypto_scalarmult(secret, points[at : at + POINT]) for at in range(0, len(points), POINT)])
        except CryptoError:
            raise InvalidPoint from None
