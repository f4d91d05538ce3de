"""SplitMix64 (Steele, Lea and Flood, 2014): add STEP to a counter, and mix it."""

from typing import Any

import numpy as np

from offramp.compiled import kernel

STEP = np.uint64(0x9E3779B97F4A7C15)


@kernel
def scrambled(bits: Any) -> Any:
    """Enough for a caller that takes only the high half."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)


@kernel
def mixed(bits: Any) -> Any:
    bits = scrambled(bits)
    return bits ^ (bits >> np.uint64(31))
