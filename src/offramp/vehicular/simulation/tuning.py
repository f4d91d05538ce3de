"""The rules' fitted constants. `python -m benchmarks.fit_rules` fits them again, and writes them here."""

from typing import Any

from offramp.structs.layout import Record, fields_of, records


class Tuning(Record):
    # `marginal`: what a queue remembers of its demand.
    memory: float = 120.0  # in tasks, so that it suits any scale of time
    first_span: float = 5.3  # a queue's first stage counts as having come after this many times its work
    long_wait: float = 29.0  # the cost of waiting is probed with the usual work, and this many times that
    wait_as_loss: float = 0.33  # the chance that a wait loses a task with no time to spare
    clear_on_board: float = 1.5  # how much of what a jam has cost a task is added back to its regret
    clear_at_rsu: float = 0.19
    # `marginal`: when an RSU does better to take hopeless tasks than to serve.
    gain_memory: float = 96.0  # in tasks
    given_up_memory: float = 4800.0  # an RSU that is given up says little about what it could do
    # `marginal`: harm to later arrivals, on a vehicle and at an RSU that serves in line, by share or by rank.
    on_board_harm: float = 0.42  # of a task that is on time, against one that is late
    line_harm: float = 2.1
    shared_harm: float = 2.5  # for each second of its work
    shared_waiting: float = 4.0  # and of its wait
    shared_regret: float = 14.0  # the most that one of them pays, in regrets
    ranked_places: float = 3.2  # the most tasks whose place it takes
    ranked_harm: float = 6.0
    # `marginal`: harm to the tasks that are present.
    rival_loss: float = 3.6  # the weight of the chance of making one late
    rival_reach: float = 3.2  # how much its spare time shields it
    draining: float = 4.9  # how fast the CPU's backlog is taken to fall during an upload
    # `marginal`: the radio.
    jamming_harm: float = 0.45
    sidelink_sharing: float = 0.66  # how much each transfer nearby slows one
    # `marginal`: how far a time may lie from its estimate, as shares of its parts.
    radio_spread: float = 0.05
    wait_spread: float = 0.32
    line_spread: float = 0.21
    # `marginal` on graphs: how much a part is slowed, for each task that is there or that demand foretells.
    plan_headroom: float = 0.18  # keeps M/M/1's ρ / (1 − ρ) finite
    plan_present_slowdown: float = 0.7
    plan_coming_slowdown: float = 0.64
    plan_on_board_slowdown: float = 0.7
    plan_hurry: float = 0.7  # the share of a vehicle's work that runs at full speed, for each unit of its use
    # `marginal` on graphs: what a second's work costs those tasks, in seconds.
    plan_present_harm: float = 0.8
    plan_coming_harm: float = 0.55
    plan_on_board_harm: float = 0.16
    plan_jamming_harm: float = 0.6  # how much more it is on an uplink that other sites hear
    # `marginal` on graphs: the price of one of their seconds.
    plan_memory: float = 30.0  # in ended tasks
    plan_loss: float = 0.9  # the weight of loss in it
    plan_least_surplus: float = 0.25  # it falls once tasks save less than this share of the cost of a loss
    # `marginal` on graphs: how far a task's time may lie from its prediction, and more so as it waits.
    plan_spread: float = 0.003
    plan_wait_spread: float = 0.48
    plan_list_weight: float = 0.5  # of a part's cost against its end, in a list schedule
    # `index`: the weight of loss in the price of waiting, and the wait that a task may yet meet.
    index_urgency: float = 0.16
    index_on_board_urgency: float = 0.78
    index_wait: float = 0.8  # these two as shares of the others' work
    index_on_board_wait: float = 0.3
    index_own_wait: float = 0.12  # of the time that it needs itself
    index_share_wait: float = 0.8  # of the others' work, for a share of a task that is ahead of the rest
    # `index`: a stage's work.
    index_later_parts: float = 0.31  # how much the rest of a graph counts
    index_fading: float = 1.4  # the power of the factor by which fading lengthens an upload
    # `marginal` under `index`, which moves a task up once it has waited long, at the others' expense.
    index_risky_wait: float = 0.3  # the share of its wait that can make it late
    index_rival_loss: float = 8.0  # these two in place of those without the prefix
    index_on_board_harm: float = 0.081
    # `lyapunov`
    lyapunov_v: float = 0.1  # in deadlines
    lyapunov_loss: float = 0.2  # the weight of loss in the price of a second
    lyapunov_vehicle_weight: float = 0.013  # of a vehicle's queue, against an RSU's
    # `bandit`
    bandit_exploration: float = 0.5  # of the mean cost, since UCB1's bound is for costs between 0 and 1
    bandit_queue_slowing: float = 0.64  # how much each task at an RSU is taken to slow it
    bandit_memory: float = 200.0  # in results


FITTED: dict[str, float] = {name: getattr(Tuning, name) for name in fields_of(Tuning)}


def tuning_record(**changes: float) -> Any:
    return records(Tuning, 1, **FITTED | changes)
