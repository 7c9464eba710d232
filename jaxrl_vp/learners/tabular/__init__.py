"""Learners that keep a table of Q-values, and the parts that they share."""
