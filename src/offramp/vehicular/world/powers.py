"""Logarithms and powers to 1e-10, in plain arithmetic.

Interference needs one for every upload and co-channel RSU, which was most of a city's run. Unlike the C
library's, these can be inlined, and run in vector instructions.
"""

import math

import numpy as np

from offramp.structs.routines import routine_with

_arithmetic = routine_with(forceinline=True, fastmath={"contract"})
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a float's nearest integer in the sum's last bits
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_L0, _L1, _L2, _L3, _L4, _L5 = (2 / math.log(2) / (2 * k + 1) for k in range(6))
_E1, _E2, _E3, _E4, _E5, _E6, _E7, _E8, _E9 = (math.log(2) ** k / math.factorial(k) for k in range(1, 10))


@_arithmetic
def log2(x: float) -> float:
    """The logarithm of a positive number: its exponent, and the series of 2 artanh z for the rest."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    rest = np.int64(bits - (exponent << 52)).view(np.float64)
    z = (rest - 1) / (rest + 1)
    z2 = z * z
    z4 = z2 * z2
    series = _L0 + _L1 * z2 + z4 * (_L2 + _L3 * z2 + z4 * (_L4 + _L5 * z2))
    return float(np.int64(exponent + _ROUNDER_BITS).view(np.float64) - _ROUNDER + z * series)


@_arithmetic
def exp2(x: float) -> float:
    """Two to the power x, for x from −1000 to 1000."""
    rounded = x + _ROUNDER
    f = x - (rounded - _ROUNDER)
    f2 = f * f
    f4 = f2 * f2
    low, high = 1 + _E1 * f + f2 * (_E2 + _E3 * f), _E4 + _E5 * f + f2 * (_E6 + _E7 * f)
    series = low + f4 * (high + f4 * (_E8 + _E9 * f))
    return float(series * np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64))
