"""Train one of Offramp's algorithms on a problem of your own, which needs only `observe` and `step`."""

import numpy as np

from offramp.learning.environment import Transitions
from offramp.learning.settings import Settings
from offramp.learning.training import train


class Offload:
    """Offloading (action 1) takes 0.5 s; computing locally takes as long as the observation says."""

    random = np.random.default_rng(0)

    def observe(self):
        self.local_s = self.random.random((100, 1), np.float32)
        return self.local_s

    def step(self, actions):
        delay_s = np.where(actions == 1, 0.5, self.local_s)[:, 0]
        return Transitions(self.local_s, actions, -delay_s, self.local_s, continues=np.zeros(100))


if __name__ == "__main__":
    model = train(
        Offload(), Settings(episodes=5), features=["local_s"], offset=0.5, scale=0.3, action_count=2, seed=0
    )
    print(model.act(np.array([[0.2], [0.8]])))  # [0 1]
