"""Native code for an NVIDIA GPU, with one thread for each run.

XLA launches several kernels for every step, and each reads and writes the state of all seeds. Here
one launch makes thousands of steps, and a small state never leaves the chip. `runs` writes a
thread's loop with the rules of `native`, `ptx` compiles it, and `driver` launches it.
"""

from jaxrl_vp.engine.backends.compiler.cuda.runs import ThreadedSteps, has_threads

__all__ = ["ThreadedSteps", "has_threads"]
