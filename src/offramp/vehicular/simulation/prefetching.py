"""Fetch what will soon be read, where the state is too large for the processor's cache. No result changes.

An event follows a chain of records, from a timer to a queue, a task, a site and its other tasks, and would
wait for memory at each. So the coming events are listed early, and each `prefetch_events` follows one more
link of several chains. The waits then overlap with the work between the calls.
"""

from offramp.engine.timers import list_due, prefetch_timer
from offramp.structs.layout import NONE
from offramp.structs.native import prefetch
from offramp.structs.routines import inline, routine
from offramp.vehicular.simulation.state import Coming, State

RING = 256  # of coming events; a power of two
LAG = 2  # events between two links of one chain
STRIDE = 4  # likewise, in a pass over all sites or tasks


@routine
def prefetch_events(state: State) -> None:
    """Follow one more link of the coming events' chains. Call it before each event."""
    if state.now_s >= state.listed_until_s - state.prefetch_span_s:
        _list_events(state)
    for _ in range(min(2, state.coming_count - state.fetched_count)):
        _fetch_queue(state, _coming(state, 0))
        _fetch_stage(state, _coming(state, 1))
        _fetch_part(state, _coming(state, 2))
        _fetch_owners(state, _coming(state, 3))
        _fetch_their_queues(state, _coming(state, 4))
        _fetch_their_stages(state, _coming(state, 5))
        state.fetched_count += 1


@inline
def prefetch_arrival(state: State, place: int) -> None:
    """Fetch for a later arrival, as the one at `place` is decided."""
    if state.prefetch_distance and place + state.prefetch_distance < state.arrival_count:
        prefetch(state.arrivals, place + 2 * state.prefetch_distance)
        task = state.arrivals[place + state.prefetch_distance]
        _add(state, NONE, NONE, task.vehicle, task.site)


@inline
def prefetch_connection(state: State, listed_at: int) -> None:
    """Fetch ahead of a pass over the open connections, from the last to the first."""
    if state.prefetch_distance and listed_at >= 4 * STRIDE:
        prefetch(state.connections, state.open_connections[listed_at - 4 * STRIDE])
        connection = state.connections[state.open_connections[listed_at - 2 * STRIDE]]
        prefetch(state.vehicles, connection.vehicle)
        prefetch(state.sites, connection.site, 1)


@inline
def prefetch_uploads(state: State, site: int) -> None:
    """Fetch ahead of a pass over the sites and their uploads."""
    sites, queues, stages = state.sites, state.queues, state.stages
    if state.prefetch_distance and site + 4 * STRIDE < len(sites):
        prefetch(sites, site + 4 * STRIDE)
        prefetch(queues, sites[site + 3 * STRIDE].uplink)
        prefetch(stages, queues[sites[site + 2 * STRIDE].uplink].first)
        prefetch(stages, queues[sites[site + 2 * STRIDE].uplink].last)
        first = queues[sites[site + STRIDE].uplink].first
        if first != NONE:
            prefetch(stages, stages[first].next)


@inline
def _list_events(state: State) -> None:
    """List the events of the time in which the next `prefetch_distance` tasks arrive."""
    after_s, owners = max(state.listed_until_s, state.now_s), state.due_owners
    state.prefetch_span_s = state.prefetch_distance * state.physics.slot_s / (1 + state.arrival_count)
    state.listed_until_s = after_s + state.prefetch_span_s
    for place in range(list_due(state.finishes, after_s, state.listed_until_s, owners)):
        _add(state, owners[place], NONE, NONE, NONE)
    for place in range(list_due(state.deadlines, after_s, state.listed_until_s, owners)):
        _add(state, NONE, owners[place], NONE, NONE)


@inline
def _add(state: State, queue: int, task: int, vehicle: int, site: int) -> None:
    event = state.coming[state.coming_count & (RING - 1)]
    event.queue, event.task, event.vehicle, event.site = queue, task, vehicle, site
    event.stage = NONE
    state.coming_count += 1


@inline
def _coming(state: State, links_followed: int) -> Coming:
    return state.coming[(state.fetched_count - LAG * links_followed) & (RING - 1)]


@inline
def _fetch_queue(state: State, event: Coming) -> None:
    if event.queue != NONE:
        prefetch(state.queues, event.queue)
    elif event.task != NONE:
        prefetch(state.tasks, event.task)


@inline
def _fetch_stage(state: State, event: Coming) -> None:
    if event.queue != NONE:
        event.stage = state.queues[event.queue].served
    elif event.task != NONE:
        event.stage = state.tasks[event.task].first_stage
    if event.stage != NONE:
        prefetch(state.stages, event.stage)


@inline
def _fetch_part(state: State, event: Coming) -> None:
    if event.stage != NONE:
        stage = state.stages[event.stage]
        prefetch(state.parts, stage.part)
        prefetch(state.tasks, stage.task)
        prefetch(state.edges, stage.first_edge)
        prefetch_timer(state.deadlines, stage.task)


@inline
def _fetch_owners(state: State, event: Coming) -> None:
    if event.stage != NONE:
        part = state.parts[state.stages[event.stage].part]
        event.vehicle, event.site = part.vehicle, part.access
        for stage in (part.first_input, part.work, part.output):
            prefetch(state.stages, stage)
        prefetch(state.connections, part.connection)
    prefetch(state.vehicles, event.vehicle)
    prefetch(state.sites, event.site)


@inline
def _fetch_their_queues(state: State, event: Coming) -> None:
    if event.vehicle != NONE:
        prefetch(state.queues, state.vehicles[event.vehicle].cpu)
    if event.site != NONE:
        site = state.sites[event.site]
        for queue in (site.uplink, site.cpu, site.downlink):
            prefetch(state.queues, queue)
            prefetch_timer(state.finishes, queue)
        prefetch(state.near_site, site.near_start)
        for column in (state.near_x_m, state.near_y_m, state.near_mast_m2, state.radiated_w, state.given_w):
            prefetch(column, site.near_start, 2)


@inline
def _fetch_their_stages(state: State, event: Coming) -> None:
    if event.site != NONE:
        site = state.sites[event.site]
        for index in (site.uplink, site.cpu):
            queue = state.queues[index]
            for stage in (queue.first, queue.last, queue.served):
                prefetch(state.stages, stage)
        for entry in range(site.near_start, min(site.near_stop, site.near_start + 8)):
            prefetch(state.sites, state.near_site[entry], 3)
