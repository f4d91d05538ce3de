"""The engine behind the standard reinforcement-learning interfaces."""
