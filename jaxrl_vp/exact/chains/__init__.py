"""One policy's Markov chain: its classes, its long run and its passages."""
