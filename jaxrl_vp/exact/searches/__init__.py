"""Searches for the policy that is best when risk has a price."""
