"""The numbers of the loop's stops, and of the deciders that are no rules."""

# What `advance` gives when no task waits for a decision.
OVER, PAUSED, NEEDS_SHARES, NEEDS_ROOM, BAD_ACTION, NEW_SLOT, NEEDS_GAINS = range(0, -7, -1)
ASK, NETWORK, NATIVE = range(-1, -4, -1)
