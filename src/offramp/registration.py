"""The Gymnasium environments' ids."""

from types import ModuleType


def register(gymnasium: ModuleType) -> None:
    gymnasium.register(
        "offramp/Vehicular-v0",
        entry_point="offramp.vehicular.environments.single:VehicularEnv",
        vector_entry_point="offramp.vehicular.environments.vector:VehicularVectorEnv",
    )
    gymnasium.register("offramp/Swarm-v0", entry_point="offramp.assignment.swarm.environment:SwarmEnv")
