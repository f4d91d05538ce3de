"""What the search of `auto` can be tuned by. Work is in the seconds of `budget.py`.

A step draws its settings from each `Range`, since no one value suits every problem. An operator's *share* is
its part of the work, relative to those that run beside it, and a share of 0 leaves it out.
`python -m benchmarks assignment_ablation` measures what each operator earns.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Range:
    low: float
    high: float

    def draw(self, random: np.random.Generator) -> float:
        """A value whose logarithm is uniform."""
        return self.low * (self.high / self.low) ** random.random()


@dataclass(frozen=True)
class Stopping:
    """When a search without a proof ends, unless the user sets a limit."""

    work: float = 10.0
    progress: float = 0.001  # a fall in cost of this share counts as still improving
    extension: float = 2.0  # the search then goes on until it has done this many times the work so far
    cap: float = 3.0  # but at most this many times `work`
    patience: float = 0.5  # × devices²: steps without a gain that end any search, so in effect a small one


@dataclass(frozen=True)
class Construction:
    """The first valid choice under limits alone. Temperatures are in units of the relaxation's scale."""

    temperature: Range = Range(0.005, 0.1)  # the relaxation's blur is kept within this
    sweeps: int = 100  # doubled, like the temperature, with each new start
    options: int = 8  # pairs for each device, and half as many more with each new start
    doublings: int = 6  # at most
    failed_repairs: int = 30  # in a row, before a new start
    repair_heat: Range = Range(1, 30)  # × the first temperature
    repair_servers: Range = Range(3, 30)
    repair_sweeps: int = 60


@dataclass(frozen=True)
class Neighbourhoods:
    """How much of a choice one step frees, and how far from it the step may stray."""

    temperature: Range  # in units of a server's mean part of the gap to the bound
    servers: Range
    devices_per_server: Range
    reach: float  # temperatures: a pair that is dearer than the present one by more is left out
    noise: float  # temperatures: blurs which pairs are the best
    max_devices: int = 1_600


@dataclass(frozen=True)
class Annealing:
    share: float = 0.1  # beside belief propagation, which passes over parts whose tables would be too large
    neighbourhoods: Neighbourhoods = Neighbourhoods(Range(0.01, 0.25), Range(3, 11), Range(10, 60), 20, 1)
    sweeps: Range = Range(60, 800)
    softness: Range = Range(0.02, 0.2)  # the share of idle capacity's price that is charged at the start


@dataclass(frozen=True)
class Propagation:
    """Belief propagation, for one resource in whole units."""

    share: float = 0.9
    neighbourhoods: Neighbourhoods = Neighbourhoods(Range(0.15, 1), Range(12, 200), Range(8, 30), 8, 0.5)
    repairs: Neighbourhoods = Neighbourhoods(Range(0.5, 2), Range(10, 24), Range(8, 20), 8, 0.5)
    failed_repairs: int = 4
    reinforcement: Range = Range(0.03, 0.1)  # the power of its belief that a weight gains in a sweep
    noise: Range = Range(0.1, 0.7)  # on log weights, at the start of each branch
    pairs_per_server: int = 100  # it slows down with each pair in reach, so it stays cool enough for so many


@dataclass(frozen=True)
class Proof:
    """The knapsack bound, and HiGHS's branch and bound."""

    knapsack_share: float = 1.0
    share: float = 0.3
    after_steps: int = 8  # the knapsack bound's step size needs a fair cost to aim at
    stalled_steps: int = 40  # before HiGHS has a try
    least_work: float = 0.3  # of a try. Later ones get more
    max_open_pairs: int = 1_200  # beyond each device's first; HiGHS seldom finishes with more
    max_pairs_unanswered: int = 50_000  # while no valid choice is known, it gets the whole problem
    max_plant_choices: int = 3_000
    tiny_pairs: int = 200  # HiGHS mostly proves these sooner than the compiled search would load
    tiny_backups: int = 3  # times as many choices, where each is of a server and a backup
    tiny_nodes: int = 300
    tiny_share: float = 0.5  # of the whole limit


@dataclass(frozen=True)
class FacilityLocation:
    """Branch and bound on which servers to buy, exchanges of servers, and the race between purchases."""

    tree_share: float = 0.25
    loose_tree_share: float = 0.1  # where some room is always wasted, so that its bound is weak
    exchange_share: float = 0.15
    race_share: float = 0.5
    max_pairs: int = 2_000_000
    max_copies: int = 4  # of a kind, on average: the tree cannot tell that like servers are interchangeable
    least_regret: float = 0.1  # of a price. With less between all pairs it is bin packing, and has no race
    focus: float = 3.0  # a purchase's share of the steps grows with this power of its room under the best
    width: float = 0.003  # of the least bound: purchases that are further above it count as having no room
    head_start: int = 4  # steps that setting a purchase up is taken to cost
    proof_after_steps: int = 100
    max_started: int = 200


@dataclass(frozen=True)
class PurchaseMoves:
    """The moves between purchases under any rules, and the ruin and recreate that fits devices on each."""

    share: float = 1.0
    share_beside_race: float = 0.1
    rearranging_share: float = 0.3  # these four divide the share above
    exchange_share: float = 0.6
    proposal_share: float = 0.3
    replacing_share: float = 0.6
    whole_models: float = 0.2  # the share of replacements that give up a model and all dearer ones
    preferred_models: float = 0.3  # and that buy a model on which some of their devices would cost less
    outlay: float = 1.5  # the most that a replacement may buy of a model, in times the price given up
    level_exchanges: float = 0.3  # the share of exchanges that keep the price, and do not lower it
    sampled_exchanges: int = 400
    leeway: float = 0.1  # of what devices pay above their least: how much dearer a purchase may be
    spare_servers: int = 4  # unbought ones that a rearrangement may use
    patience: Range = Range(40, 500)  # steps without leaving less out; the most grows with each try
    max_retries: int = 10  # that add to it
    steps_per_device: Range = Range(3, 150)  # once all are in
    temperature: Range = Range(0.02, 2)  # in units of the plan's mean regret
    tightness: Range = Range(0.3, 30)  # what a tight fit is worth, in units of a device's mean rent
    margin: float = 1.1  # the first purchase is so many times the linear relaxation's


@dataclass(frozen=True)
class Parameters:
    stopping: Stopping = Stopping()
    construction: Construction = Construction()
    annealing: Annealing = Annealing()
    propagation: Propagation = Propagation()
    proof: Proof = Proof()
    facilities: FacilityLocation = FacilityLocation()
    moves: PurchaseMoves = PurchaseMoves()
    covering_share: float = 0.25  # the bound on how many servers of each kind to buy
    relaxation_share: float = 0.3  # of the whole limit, at most, for a linear relaxation
    tie_share: float = 0.1  # of the whole limit, for choosing among plans of equal cost


# For that choice, which starts from a plan whose price is not to be lowered or proved.
TIE_BREAKING = Parameters(
    facilities=FacilityLocation(max_pairs=0),
    moves=PurchaseMoves(rearranging_share=0.6, exchange_share=0.3, level_exchanges=1, preferred_models=1),
    covering_share=0,
    relaxation_share=0,
)
