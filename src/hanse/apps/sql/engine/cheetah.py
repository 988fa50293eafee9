"""The four operations that the ring rests on, by spu's CHEETAH."""

from collections.abc import Sequence

from hanse.apps.engines.spu import Spu
from hanse.apps.engines.spu_child import MULTIPLY, NEGATIVE, SELECT, ZERO
from hanse.apps.sql.engine.ring import Shares, pack, unpack

_BATCH = 2**15  # shares. A comparison takes some kilobytes of memory for each
_BIT = (bytes(16), b"\1" + bytes(15))


class Cheetah:
    def __init__(self, spu: Spu) -> None:
        self._spu = spu

    def select(self, bits: Shares, values: Shares) -> Shares:
        return self._run(SELECT, 16, [bits, values])

    def multiply(self, left: Shares, right: Shares) -> Shares:
        return self._run(MULTIPLY, 16, [left, right])

    def negative(self, values: Shares, width: int) -> Shares:
        return self._run(NEGATIVE, width, [values])

    def zero(self, values: Shares, width: int) -> Shares:
        return self._run(ZERO, width, [values])

    def _run(self, operation: int, width: int, operands: Sequence[Shares]) -> Shares:
        result: Shares = []
        for at in range(0, len(operands[0]), _BATCH):
            first, *rest = (operand[at : at + _BATCH] for operand in operands)
            # The lowest bits of two additive shares of a bit are XOR shares of it.
            packed = b"".join([_BIT[bit & 1] for bit in first]) if operation == SELECT else pack(first, width)
            result += unpack(self._spu.compute(operation, width, [packed, *map(pack, rest)]), width)
        return result
