"""Particle swarms: one swarm, and three ways to choose its coefficients."""
