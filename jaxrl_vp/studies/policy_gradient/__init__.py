"""The claims of Bartlett and Baxter's paper."""
