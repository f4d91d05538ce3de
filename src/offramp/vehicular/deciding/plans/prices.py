"""What other tasks mean for a plan: how much they slow its work at each station, and what it costs them."""

from offramp.structs.layout import NONE
from offramp.structs.routines import inline, routine
from offramp.vehicular.deciding.congestion import LINK, measure_load
from offramp.vehicular.deciding.estimates import DRIFT, WHOLE_SYSTEM, drift
from offramp.vehicular.deciding.plans.hosts import NO_CONTENTION
from offramp.vehicular.simulation.accounts import task_cost
from offramp.vehicular.simulation.state import SAMPLE_SIZE, Decision, State
from offramp.vehicular.simulation.state.plans import Station


@routine
def price_stations(state: State, task: Decision) -> None:
    """Set each station's slowdown and price, from the tasks that are there and from its recent demand."""
    tuning, load, second = state.tuning, state.loads[LINK], _price_of_a_second(state, task)
    for index in range(NO_CONTENTION + 1, state.station_count):
        station = state.stations[index]
        stages = max(0.0, station.others + 1 - station.cores) / station.cores
        measure_load(state, station.queue, station.backlog_s, stages, load)
        station.use = load.use * (1 - 1 / state.started_tasks)  # a first task has seen only its own demand
        station.usual_s = load.usual_s
        coming = station.use / (1 + tuning.plan_headroom - station.use)
        if station.is_on_board:
            station.slowdown = tuning.plan_on_board_slowdown * coming
            harm = tuning.plan_on_board_harm * coming
        else:
            present = stages * _tasks_per_stage(state, task, station)
            station.slowdown = tuning.plan_present_slowdown * present + tuning.plan_coming_slowdown * coming
            harm = tuning.plan_present_harm * present + tuning.plan_coming_harm * coming
            harm *= 1 + tuning.plan_jamming_harm * station.jamming
        station.price = harm * second * (state.objective == WHOLE_SYSTEM)
        if state.objective == DRIFT:
            weight = tuning.lyapunov_vehicle_weight if station.is_on_board else 1.0
            station.price = weight * drift(state, task, station.backlog_s, station.usual_s) / station.usual_s
        station.surcharge = station.price + task_cost(state, task, station.slowdown, 0.0, 0.0)


@inline
def _tasks_per_stage(state: State, task: Decision, station: Station) -> float:
    """How many other tasks each of their stages in a queue stands for. One with several waits only once."""
    queue, tasks, stages, last = state.queues[station.queue], 0, 0, NONE
    index = queue.first
    while index != NONE and stages < SAMPLE_SIZE:
        stage = state.stages[index]
        if stage.task != task.task:
            tasks, stages, last = tasks + (stage.task != last), stages + 1, stage.task
        index = stage.next
    return tasks / stages if stages else 1.0


@inline
def _price_of_a_second(state: State, task: Decision) -> float:
    """What a second's delay costs another task, judged by those that have lately ended nearby.

    It risks their loss only as far as they come near their deadlines. And without `drop`, it costs nothing
    once they fare no better than if they were lost, since keeping them from the RSU then only wastes energy.
    """
    physics, tuning, recent = state.physics, state.tuning, state.recent_ends[task.nearest_site]
    price = physics.delay_weight + tuning.plan_loss * physics.loss_weight * recent.urgency_hz
    if physics.offers_drop:
        return price
    return price * min(1.0, max(0.0, 1 - recent.cost_over_loss) / tuning.plan_least_surplus)
