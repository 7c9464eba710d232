"""The files of results and checkpoints, and their migrations."""
