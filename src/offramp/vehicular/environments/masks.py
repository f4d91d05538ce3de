"""Masks of the choices that can be reached: the spaces that sample with one."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray


class MaskedMultiDiscrete(spaces.MultiDiscrete):
    """A `MultiDiscrete` that samples with a mask in each row of an array, as a vector `info` has it."""

    def sample(self, mask: Any = None, probability: Any = None) -> NDArray[Any]:
        return super().sample(tuple(mask) if isinstance(mask, np.ndarray) else mask, probability)


class MaskedDict(spaces.Dict):
    """A `Dict` that samples with its targets' plain mask, as `Discrete` does and PettingZoo expects."""

    def sample(self, mask: Any = None, probability: Any = None) -> dict[str, Any]:
        if isinstance(mask, np.ndarray):
            mask = dict.fromkeys(self.spaces) | {"target": mask}
        return super().sample(mask, probability)


class MaskedBox(spaces.Box):
    """A `Box` that takes a mask and needs none, since the best score among the allowed targets wins."""

    def sample(self, mask: Any = None, probability: Any = None) -> NDArray[Any]:
        return super().sample(None, probability)
