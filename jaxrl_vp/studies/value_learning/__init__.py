"""The claims of Gosavi's paper."""
