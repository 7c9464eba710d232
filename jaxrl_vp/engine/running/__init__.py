"""Running compiled blocks of seeds: workers, devices, checkpoints and signals."""
