"""The best random policy under limits on a model's measures or on the variance."""
