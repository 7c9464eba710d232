"""From the arguments of `sweep` to a back end."""

from jaxrl_vp.engine.backends.backend import Backend, pointing_to_plain
from jaxrl_vp.engine.backends.plain import Plain
from jaxrl_vp.errors import InputError, unknown_name


def choose(backend: str | Backend, layout: str | None, platform: str) -> Backend:
    """Return the back end for a name. A device with no tuned code gets the plain one."""
    if not isinstance(backend, Backend) and backend not in ("tuned", "plain"):
        raise InputError(unknown_name("backend", backend, ["tuned", "plain"]))
    if layout not in (None, "cpu", "gpu"):
        raise InputError(unknown_name("layout", layout, ["cpu", "gpu"]))
    if layout and backend != "tuned":
        raise InputError('only backend="tuned" takes a layout')
    if layout == "cpu" and platform != "cpu":
        raise InputError('layout="cpu" needs device="cpu"')
    if isinstance(backend, Backend):
        return backend
    if backend == "plain" or (layout or platform) not in ("cpu", "gpu"):
        return Plain()
    with pointing_to_plain():  # a new JAX can break even the import
        from jaxrl_vp.engine.backends.cpu import Cpu
        from jaxrl_vp.engine.backends.tuned import Gpu
    return Cpu() if (layout or platform) == "cpu" else Gpu()
