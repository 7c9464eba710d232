"""The exact answers with which a run's estimates are compared."""
