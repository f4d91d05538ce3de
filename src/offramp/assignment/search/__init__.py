"""How `auto` finds good assignments, and proves them."""

import numpy as np


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    """Steps draw their settings so, since no one value suits every problem."""
    return low * (high / low) ** random.random()
