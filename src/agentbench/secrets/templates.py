"""Values in which `${NAME}` or `${NAME:-default}` stands for a secret."""

import re
from collections.abc import Mapping

from agentbench.errors import ContractError, TaskError
from agentbench.secrets.source import Secrets, resolve

_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def referenced(*templates: Mapping[str, str]) -> dict[str, str]:
    """The secrets that the templates name, as `resolve` takes them."""
    return {match[1]: match[1] for match in _matches(*templates)}


async def expand(
    templates: Mapping[str, str], source: Secrets
) -> tuple[dict[str, str], Mapping[str, str]]:
    """The variables, and the secrets that went into them."""
    names = referenced(templates)
    required = {match[1] for match in _matches(templates) if match[2] is None}
    try:
        found = await resolve(names, source, optional=names.keys() - required)
    except ContractError as error:
        raise TaskError(error.faults) from None
    filled = {
        variable: _REFERENCE.sub(lambda match: found.get(match[1]) or match[2] or "", text)
        for variable, text in templates.items()
    }
    return filled, found


def _matches(*templates: Mapping[str, str]) -> list[re.Match[str]]:
    texts = [text for mapping in templates for text in mapping.values()]
    return [match for text in texts for match in _REFERENCE.finditer(text)]
