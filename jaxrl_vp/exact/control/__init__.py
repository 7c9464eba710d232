"""Optimising: policy iteration, the global searches and the frontier."""
