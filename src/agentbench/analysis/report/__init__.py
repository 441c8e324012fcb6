"""The HTML report."""

from agentbench.analysis.report.page import write_report

__all__ = ["write_report"]
