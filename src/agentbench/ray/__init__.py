"""Running trials on a Ray cluster. Needs the `ray` extra."""

from importlib.util import find_spec

if find_spec("ray") is None:
    raise ModuleNotFoundError("agentbench.ray needs Ray: pip install ray", name="ray")

from agentbench.ray.runner import RayRunner

__all__ = ["RayRunner"]
