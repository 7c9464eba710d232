"""Learning by counting transitions, and planning on the counted model."""
