"""Parameterised policies: their scores, gradients and mixing times."""
