"""A plant as an integer program: a column for each pair, each server, and each pair's backup."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from offramp.assignment.bounds.highs import Program
from offramp.assignment.budget import Budget
from offramp.assignment.model.links import NO_LINK, SharedLinks
from offramp.assignment.model.plant import NO_GROUP, Plant


class PlantProgram(Program):
    """A plant in HiGHS. It knows no tolerances, so its bound is a proof, and its plans must be checked."""

    def __init__(self, plant: Plant) -> None:
        problem = plant.among(np.arange(plant.server_count))
        super().__init__(problem)
        self._model = plant = replace(plant, strain=None, tolerance=None)
        pairs, servers = len(problem.cost), plant.server_count
        real = np.flatnonzero(plant.is_real[plant.kind[problem.server]])
        of_device = _matrix(problem.device[real], real, 1, (problem.device_count, pairs))
        home, backup = (of_device.T @ of_device if plant.survives else sparse.coo_array((1, 1))).nonzero()
        self._home, self._backup = home, backup = home[home != backup], backup[home != backup]
        paid, fallback = pairs + np.arange(servers), pairs + servers + np.arange(len(home))
        self._extra = np.r_[self._extra, plant.price[plant.kind], np.zeros(len(home))]
        self._highs.addVars(servers + len(home), np.zeros(servers + len(home)), np.ones(servers + len(home)))

        # A device is on a server, normally or as its backup, only if that is paid for.
        every = np.arange(pairs)
        self._add([(every, every, 1), (backup, fallback, 1), (every, paid[problem.server], -1)], 0)
        twins = np.flatnonzero(plant.kind[1:] == plant.kind[:-1])
        self._add([(twins, paid[twins + 1], 1), (twins, paid[twins], -1)], 0)
        if plant.survives:
            self._add([(home, fallback, 1), (real, real, -1)], 0, equal=True)
        # Each server has a state for each that may fail, its own standing for the normal one.
        states = servers if plant.survives else 1
        failed = np.tile(np.arange(states), pairs)
        held, state = every.repeat(states), problem.server.repeat(states) * states + failed
        failover = problem.server[backup] * states + problem.server[home]
        for needs, capacity, unit in zip(problem.need.T, problem.capacity.T, self._need_unit.T, strict=True):
            limited, hosts = np.isfinite(capacity), np.arange(servers).repeat(states)
            scaled, limit = (needs * (limited / unit)[problem.server]), np.where(limited, capacity, 0) / unit
            self._add(
                [
                    (state, held, scaled[held]),
                    (failover, fallback, scaled[backup]),
                    (np.arange(len(hosts)), paid[hosts], -limit[hosts]),
                ],
                0,
            )
        group = np.full(pairs, NO_GROUP)
        group[real] = plant.group[problem.device[real]]
        self._add(
            [
                (group[held] * servers * states + state, held, group[held] != NO_GROUP),
                (group[backup] * servers * states + failover, fallback, group[backup] != NO_GROUP),
            ],
            1,
        )
        if plant.links:
            of_kind = np.repeat(np.arange(len(plant.kinds.cost)), plant.count[plant.kinds.server])
            self._add_links(plant.links.of_pairs(of_kind), fallback)

    def _add_links(self, links: SharedLinks, fallback: np.ndarray) -> None:
        """A row for each link as it is normally, and then as it is after each failure."""
        problem, crossing = self._problem, np.flatnonzero(links.link != NO_LINK)
        states = 1 + self._model.survives * problem.server_count
        share = np.zeros(len(links.link))
        share[crossing] = links.need[crossing] / np.maximum(links.capacity[links.link[crossing]], 1e-300)
        share = share.clip(max=2)
        held, state = crossing.repeat(states), np.tile(np.arange(states), len(crossing))
        staying = (links.link[held] * states + state, held, share[held] * (state != 1 + problem.server[held]))
        failover = links.link[self._backup] * states + 1 + problem.server[self._home]
        self._add([staying, (failover, fallback, share[self._backup])], 1)

    def relaxed(
        self, least: np.ndarray, most: np.ndarray, budget: Budget
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """What each device is worth and what is bought, if each server is bought from `least` to `most`.

        None unless the linear relaxation is solved within the budget.
        """
        problem, highs = self._problem, self._highs
        if not highs.getSolution().value_valid:
            self._rescale(math.inf)
        paid = len(problem.cost) + np.arange(len(least))
        highs.changeColsBounds(len(paid), paid, least.astype(float), most.astype(float))
        if not highs.solve_linear(budget):
            return None
        solution = highs.getSolution()
        duals = np.array(solution.row_dual[: problem.device_count]) * self._cost_unit
        return problem.least_per_device(problem.cost) + duals, np.array(solution.col_value)[paid]

    def _add(
        self,
        terms: list[tuple[np.ndarray, np.ndarray, np.ndarray | int]],
        upper: float,
        *,
        equal: bool = False,
    ) -> None:
        """Rows from terms of (row's key, column, coefficient)."""
        keys, columns, values = (
            np.concatenate(part) for part in zip(*(np.broadcast_arrays(*term) for term in terms), strict=True)
        )
        names, rows = np.unique(keys[values != 0], return_inverse=True)
        matrix = _matrix(rows, columns[values != 0], values[values != 0], (len(names), len(self._extra)))
        self._highs.add_rows(matrix, upper if equal else -math.inf, upper)

    def _answer(self, values: np.ndarray) -> np.ndarray:
        problem, pairs = self._problem, len(self._problem.cost)
        plan = self._model.choice_of(problem.server[problem.cheapest_choice(-values[:pairs])])
        backups = self._backup[values[len(values) - len(self._backup) :] > 0.5]
        plan[1, problem.device[backups]] = problem.server[backups]
        return plan

    def _columns(self, answer: np.ndarray) -> np.ndarray:
        plant, problem = self._model, self._problem
        plan = plant.renumbered(answer)  # as the rows demand
        home, backup = (problem.choice_of(servers) for servers in plan)
        fallbacks = np.flatnonzero(np.isin(self._home, home) & np.isin(self._backup, backup))
        return np.r_[home, len(problem.cost) + np.r_[plant.bought(plan), plant.server_count + fallbacks]]

    def _cut_off(self, values: np.ndarray) -> None:
        chosen = np.flatnonzero(values > 0.5)
        chosen = chosen[(chosen < len(self._problem.cost)) | (chosen >= len(values) - len(self._backup))]
        self._highs.addRow(-math.inf, len(chosen) - 1, len(chosen), chosen, np.ones(len(chosen)))
        super()._cut_off(values)


def _matrix(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray | int, shape: tuple[int, int]
) -> sparse.csr_array:
    return sparse.csr_array((np.broadcast_to(values, rows.shape).astype(float), (rows, columns)), shape)
