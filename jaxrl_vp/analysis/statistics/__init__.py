"""Estimates and intervals across seeds."""
