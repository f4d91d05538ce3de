"""Pairing heaps (Fredman, Sedgewick, Sleator and Tarjan, 1986) of stages, which need no memory of their own.

A heap is the index of its root. Each function returns the new root.
"""

from offramp.engine.records import INSTANT_S, Stage
from offramp.structs.layout import NONE, Rows
from offramp.structs.routines import inline, routine


@inline
def precedes(key: float, age: int, other_key: float, other_age: int) -> bool:
    """Whether one key goes before another. Ties go to the older task."""
    return key < other_key + (INSTANT_S if age < other_age else -INSTANT_S)


@inline
def pushed(stages: Rows[Stage], root: int, index: int) -> int:
    stages[index].child = NONE
    return _melded(stages, root, index)


@inline
def raised(stages: Rows[Stage], eldest: int, least: int) -> int:
    """Make a heap of a list of childless siblings, by putting the least above all others."""
    root = stages[least]
    stages[eldest].parent = least
    if least == eldest:
        root.child = root.sibling
    else:
        root.child = eldest
        stages[root.parent].sibling = root.sibling
    if root.sibling != NONE:
        stages[root.sibling].parent = root.parent
    return least


@inline
def without(stages: Rows[Stage], root: int, index: int) -> int:
    return NONE if index == root and stages[index].child == NONE else _without(stages, root, index)


@routine
def _without(stages: Rows[Stage], root: int, index: int) -> int:
    stage = stages[index]
    pairs, child = NONE, stage.child
    while child != NONE:
        second = stages[child].sibling
        following = NONE if second == NONE else stages[second].sibling
        pair = _melded(stages, second, child)
        stages[pair].sibling = pairs
        pairs, child = pair, following
    if index == root:
        root = NONE
    else:
        parent = stages[stage.parent]
        if parent.child == index:
            parent.child = stage.sibling
        else:
            parent.sibling = stage.sibling
        if stage.sibling != NONE:
            stages[stage.sibling].parent = stage.parent
    rest = NONE
    while pairs != NONE:
        following = stages[pairs].sibling
        rest = _melded(stages, rest, pairs)
        pairs = following
    return root if rest == NONE else _melded(stages, root, rest)


@inline
def _melded(stages: Rows[Stage], root: int, other: int) -> int:
    if root == NONE:
        return other
    if precedes(stages[other].key, stages[other].age, stages[root].key, stages[root].age):
        root, other = other, root
    top, under = stages[root], stages[other]
    under.sibling = top.child
    under.parent = root
    if top.child != NONE:
        stages[top.child].parent = other
    top.child = other
    return root
