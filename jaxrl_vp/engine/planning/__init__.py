"""From a call of `sweep` to checked grid points, each traced into one seed's program."""
