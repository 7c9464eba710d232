"""Where a learner's mean goes: differential equations, equilibria and fixed points."""
