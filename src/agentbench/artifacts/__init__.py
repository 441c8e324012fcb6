"""Collecting the files that a contract declares as its agent's outputs."""

from agentbench.artifacts.collector import Artifact, ArtifactCollector, Artifacts
from agentbench.artifacts.outputs import OutputFile, Outputs

__all__ = ["Artifact", "ArtifactCollector", "Artifacts", "OutputFile", "Outputs"]
