"""Reinforcement learning on any batched environment. Only `training` and what it uses import JAX."""
