"""Learners that move parameters along an eligibility trace."""
