"""What a `Correction` learns from, and what it gives. Neither needs JAX."""

from typing import NamedTuple

import numpy as np

from offramp.learning.network import Array, Layer, Network


class Choices(NamedTuple):
    """The choices that were open. One of each choice's `own` features is the estimate of its cost."""

    common: Array  # [n, features]
    own: Array  # [n, choices, own features]
    surprises: Array  # [n, choices]
    costs: Array  # [n], that followed, less anything that the choice did not change


class Scorers(NamedTuple):
    """A network for each choice: a ReLU layer from the common features, its own and a 1, then its cost."""

    hidden: Array  # [choices, inputs, units]
    output: Array  # [choices, units]

    def as_network(self, common: int) -> Network:
        """One plain network, from the `common` features and then each choice's own to minus each cost."""
        count, _, units = self.hidden.shape
        each = np.eye(count, dtype=np.float32)
        own = np.einsum("ciu,cd->cidu", self.hidden[:, common:-1], each).reshape(-1, count * units)
        first = Layer(np.vstack([np.hstack(self.hidden[:, :common]), own]), self.hidden[:, -1].ravel())
        last = np.einsum("cu,cd->cud", -self.output, each).reshape(-1, count)
        return first, Layer(last, np.zeros(count, np.float32))
