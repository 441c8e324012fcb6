"""Looking secrets up, and keeping them out of what is stored."""

from agentbench.secrets.aws import AwsSecrets
from agentbench.secrets.mask import Mask
from agentbench.secrets.source import Secrets, SecretSource, resolve

__all__ = ["AwsSecrets", "Mask", "SecretSource", "Secrets", "resolve"]
