"""From the names that a contract declares to their values."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Protocol

from agentbench.errors import ContractError, Fault


class SecretSource(Protocol):
    """Somewhere that secrets are kept by name."""

    async def get(self, name: str) -> str | None:
        """The secret's text, or `None` if there is none by that name."""


Secrets = SecretSource | Mapping[str, str] | None


class _Unprinted(dict[str, str]):
    def __repr__(self) -> str:
        return f"<secrets {sorted(self)}>"


async def fetch(names: Mapping[str, str], source: Secrets) -> Mapping[str, str]:
    """Just the part of `source` that variables with these secret names need."""
    if source is None or isinstance(source, Mapping):
        found = {name: (source or {}).get(name) for name in (*names.values(), *names)}
    else:
        found = {name: await source.get(name) for name in dict.fromkeys(names.values())}
    return _Unprinted({name: value for name, value in found.items() if value is not None})


async def resolve(
    names: Mapping[str, str], source: Secrets, *, optional: Collection[str] = ()
) -> Mapping[str, str]:
    """Look up each variable's secret, and raise one `ContractError` for all that are missing."""
    known = await fetch(names, source)
    values, faults = _Unprinted(), []
    for variable, name in names.items():
        try:
            values[variable] = _pick(variable, name, known)
        except LookupError as error:
            if variable not in optional:
                faults.append(Fault(str(error), key=variable))
    if faults:
        raise ContractError(faults)
    return values


def _pick(variable: str, name: str, known: Mapping[str, str | None]) -> str:
    found = name if known.get(name) is not None else variable
    if (value := known.get(found)) is None:
        if re.search(r"(?=[^\W_]*\d)[^\W_]{16}", name):  # A key, given in place of its name.
            raise LookupError(f"no secret is named {name[:4]}...: secret_names takes no values")
        raise LookupError(f"the secret {name!r} is missing: pass it in secrets=")
    try:
        members = json.loads(value)
    except (ValueError, TypeError, RecursionError):
        members = None
    if isinstance(members, dict) and (member := members.get(variable)) is not None:
        value = member if isinstance(member, str) else json.dumps(member)
    elif isinstance(members, dict) and found != variable:
        # The whole object would hand over its other members, which nobody granted.
        raise LookupError(f"the secret {name!r} is a JSON object with no member {variable!r}")
    if not isinstance(value, str) or "\0" in value:
        raise LookupError(f"the secret {name!r} must be text without a NUL character")
    return value
