"""An allocator of your own.

Also: offramp compare --policies edge,edge@examples/own_allocator.py:earliest_deadline
"""

import numpy as np

import offramp


def earliest_deadline(tasks):
    """The RSU's whole CPU goes to the most urgent task that can still finish."""
    slack_s = np.where(tasks["slack_s"] >= tasks["alone_s"], tasks["slack_s"], np.inf)
    return np.arange(len(slack_s)) == slack_s.argmin()


if __name__ == "__main__":
    print(offramp.compare("highway", ["edge@equal", "edge@sqp", ("edge", earliest_deadline)]))
