"""The peer for simulation speed: a bare SimPy chain of three queues, with no radio, movement or deadlines."""

import random

import simpy

from benchmarks.harness import seconds_of


def run_chain(task_count: int) -> None:
    environment = simpy.Environment()
    queues = [simpy.Resource(environment) for _ in range(3)]
    draw = random.Random(0).expovariate

    def task():
        for queue in queues:
            with queue.request() as turn:
                yield turn
                yield environment.timeout(draw(2.0))

    def arrivals():
        for _ in range(task_count):
            yield environment.timeout(draw(1.0))
            environment.process(task())

    environment.process(arrivals())
    environment.run()


def tasks_a_second(task_count: int = 15_000) -> float:
    return task_count / seconds_of(lambda: run_chain(task_count))
