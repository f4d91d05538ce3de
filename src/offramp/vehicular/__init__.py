"""Vehicles, radio and queues: the model of the SQ-DDTO paper."""
