"""Where calls go, and whose fault it is when they fail."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

import attrs

from agentbench.gateway.prices import Price
from agentbench.gateway.wire import Failure, Request

_STATES_COST = {"openrouter.ai": True, "api.openai.com": False, "api.anthropic.com": False}
# An empty account, reported under a status that otherwise means a bad request.
_NO_CREDIT = re.compile(
    r"credit balance is too low|specified .*API usage limits|Key limit exceeded"
)
_ABSURD_OUTPUT = 200_000
_AMPLE_OUTPUT = 32_000


@attrs.frozen
class Provider:
    base_url: str
    key: str = attrs.field(repr=False)
    prices: Mapping[str, Price]

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def states_cost(self) -> bool | None:
        """Whether replies carry their cost, or `None` if only a reply can tell."""
        return _STATES_COST.get(self.host)

    def url(self, route: str) -> str:
        versioned = re.search(r"/v\d", urlsplit(self.base_url).path)
        return f"{self.base_url}{'' if versioned else '/v1'}/{route}"

    def headers(self, route: str, asked: Mapping[str, str]) -> dict[str, str]:
        """The headers to send, taking from the agent's only what the protocol needs."""
        headers = {"Content-Type": "application/json"}
        if route != "messages" or self.host != "api.anthropic.com":
            headers["Authorization"] = f"Bearer {self.key}"
        if route == "messages":
            headers |= {"x-api-key": self.key, "anthropic-version": "2023-06-01"}
            for name in ("anthropic-version", "anthropic-beta"):
                if re.fullmatch(r"[ -~]+", asked.get(name, "")):
                    headers[name] = asked[name]
        return headers


def is_providers_fault(failure: Failure, request: Request) -> bool:
    """Whether a sound request would have failed too. An agent must not gain by a bad one."""
    status, message = failure.status, failure.message
    if status == 401 or 300 <= status < 400:
        return True
    if status < 500 and status not in (402, 408, 429):
        # Errors quote requests, so words that the agent sent prove nothing.
        return bool(_NO_CREDIT.search(message)) and not _NO_CREDIT.search(request.text)
    return not _asked_too_much(failure, request)


def _asked_too_much(failure: Failure, request: Request) -> bool:
    if (request.max_output or 0) > _ABSURD_OUTPUT:
        return True
    if failure.status == 402:  # OpenRouter holds credit for all of max_tokens.
        affordable = re.search(r"can only afford (\d{1,12})", failure.message)
        return bool(request.max_output and affordable and int(affordable[1]) >= _AMPLE_OUTPUT)
    if failure.status == 429:  # OpenAI's answer to one request above the limit for a minute.
        return failure.message.startswith("Request too large")
    return "provider" in request.body and "routing requirements" in failure.message
