"""Agents' contracts: one module per dialect turns a platform's files into a `Contract`."""

from agentbench.contracts.contract import Contract
from agentbench.contracts.launch import Launch
from agentbench.contracts.loader import ContractLoader
from agentbench.contracts.parameters import Parameter
from agentbench.contracts.screening import Finding, screen

__all__ = ["Contract", "ContractLoader", "Finding", "Launch", "Parameter", "screen"]
