"""A task's way through its graph: which parts are ready, and what each of them needs."""

from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.state import Decision, GraphPart, Part, RoadTask, State


@inline
def has_graph(state: State, task_class: int) -> bool:
    return state.graphs[task_class].part_count > 0


@inline
def graph_part(state: State, task_class: int, number: int) -> GraphPart:
    return state.graph_parts[state.graphs[task_class].first_part + number]


@inline
def has_room_for_nodes(state: State, task_class: int) -> bool:
    wanted = state.graphs[task_class].part_count
    return state.spare_nodes[task_class] != NONE or state.used_nodes + wanted <= len(state.nodes)


@routine
def open_graph(state: State, index: int) -> None:
    """Give a new task its nodes. It stays open until every one of them has been decided and is done."""
    task = state.tasks[index]
    graph, first = state.graphs[task.task_class], state.spare_nodes[task.task_class]
    if first == NONE:
        first = state.used_nodes
        state.used_nodes += graph.part_count
    else:
        state.spare_nodes[task.task_class] = state.nodes[first].next
    task.first_node = first
    task.open_stages += graph.part_count
    state.open_graphs += 1
    for number in range(graph.part_count):
        node = state.nodes[first + number]
        node.task = index
        node.waiting = state.graph_parts[graph.first_part + number].need_count
        node.part = NONE
    for entry in range(graph.first_root, graph.first_root + graph.root_count):
        _make_ready(state, first + state.successors[entry])


@routine
def close_graph(state: State, index: int) -> None:
    """Take an ended task's nodes back, with any that still wait for a decision."""
    task, node = state.tasks[index], state.first_ready_node
    state.first_ready_node = NONE
    while node != NONE:
        following = state.nodes[node].next
        if state.nodes[node].task != index:
            _make_ready(state, node)
        node = following
    state.nodes[task.first_node].next = state.spare_nodes[task.task_class]
    state.spare_nodes[task.task_class] = task.first_node
    task.first_node = NONE
    state.open_graphs -= 1


@routine
def free_successors(state: State, task: RoadTask, part: Part) -> None:
    """Tell those that follow a part that it is done. Any that waited only for it become ready."""
    own = graph_part(state, task.task_class, part.number)
    for entry in range(own.first_successor, own.first_successor + own.successor_count):
        node = task.first_node + state.successors[entry]
        state.nodes[node].waiting -= 1
        if state.nodes[node].waiting == 0:
            _make_ready(state, node)


@inline
def _make_ready(state: State, node: int) -> None:
    if state.first_ready_node == NONE:
        state.first_ready_node = node
    else:
        state.nodes[state.last_ready_node].next = node
    state.last_ready_node = node
    state.nodes[node].next = NONE


@inline
def source_of(state: State, task: RoadTask, need: int) -> Part:
    """The part that holds the data of one of `state.needs`."""
    return state.parts[state.nodes[task.first_node + state.needs[need].source].part]


@routine
def describe_ready_part(state: State, decision: Decision) -> None:
    """Put the first part that is ready into the form of a task that is to be decided."""
    node = state.nodes[state.first_ready_node]
    task = state.tasks[node.task]
    decision.task = node.task
    decision.part = state.first_ready_node - task.first_node
    own = graph_part(state, task.task_class, decision.part)
    decision.id = task.id
    decision.vehicle = task.vehicle
    decision.task_class = task.task_class
    decision.time_s = task.time_s
    decision.decided_s = state.now_s
    decision.due_s = task.due_s
    decision.deadline_s = task.deadline_s
    decision.cycles = own.cycles
    decision.result_bits = own.result_bits
    decision.size_bits = own.input_bits
    for need in range(own.first_need, own.first_need + own.need_count):
        decision.size_bits += state.needs[need].bits
    decision.is_decided = decision.is_started = False
    decision.fractions_row = NONE
    decision.serving_gain = decision.losing_gain = 0.0
    decision.spared_at_s = state.vehicles[task.vehicle].spared_at_s
    decision.ticket = 0
    decision.cpu_hz = 0.0
    decision.share = 1.0
