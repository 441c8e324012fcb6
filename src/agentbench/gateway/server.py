"""The HTTP server that an agent talks to."""

import asyncio
import json
import logging
import secrets
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import attrs
from aiohttp import web
from anyio import to_thread

from agentbench.errors import InfrastructureError
from agentbench.gateway.answer import Answer
from agentbench.gateway.dispatcher import Dispatcher
from agentbench.gateway.protocols import GEMINI, as_text
from agentbench.gateway.provider import PASSED_ON
from agentbench.gateway.request import AgentRequest, RefusedError
from agentbench.gateway.routes import ROUTES, Endpoint, endpoint_at
from agentbench.gateway.rules import ProxyRules
from agentbench.gateway.session import AgentSession

_MAX_REQUEST = 32 << 20
_MAX_CALLS_AT_ONCE = 64  # More wait unread, which bounds memory.
_MAX_NAME = 1000  # Of a path or a model, in the record.
_GRACE = 3  # Seconds for calls under way to finish, and so state their true cost.


@asynccontextmanager
async def serve(rules: ProxyRules, dispatcher: Dispatcher) -> AsyncIterator[AgentSession]:
    proxy = _Proxy(rules, dispatcher)
    try:
        yield AgentSession(await proxy.listen(), proxy.key, rules, proxy)
        await proxy.finish()
    finally:
        # Shielded from a cancel scope and from Task.cancel() alike.
        with anyio.CancelScope(shield=True):
            await asyncio.shield(proxy.aclose())


class _Proxy:
    """Checks each request's route and key, and hands the calls to a `Dispatcher`."""

    def __init__(self, rules: ProxyRules, dispatcher: Dispatcher) -> None:
        self.key = f"sk-agentbench-{secrets.token_hex(24)}"
        self._rules = rules
        self.dispatcher = dispatcher
        self._slots = asyncio.Semaphore(_MAX_CALLS_AT_ONCE)
        self._calls: set[asyncio.Task[Any]] = set()
        self._listeners: list[asyncio.Server] = []
        self._closing = False
        # What an agent sends, however malformed, does not belong in the host's log.
        quiet = logging.Logger(__name__, logging.CRITICAL)
        self._server = web.Server(self._handle, access_log=None, logger=quiet)

    async def listen(self, tls: ssl.SSLContext | None = None) -> int:
        loop = asyncio.get_running_loop()
        try:
            listener = await loop.create_server(self._server, "127.0.0.1", 0, ssl=tls)
        except OSError as error:
            raise InfrastructureError(f"The gateway cannot listen on 127.0.0.1: {error}") from error
        self._listeners.append(listener)
        return int(listener.sockets[0].getsockname()[1])

    async def answer_as(self, hosts: Sequence[str]) -> tuple[int, str]:
        from agentbench.gateway.impersonation import certify  # Its library is slow to load.

        tls, certificate = await to_thread.run_sync(certify, hosts)
        return await self.listen(tls), certificate

    def connections(self) -> int:
        """The agent's connections, and those to the provider that its calls under way have."""
        return len(self._server.connections) + min(len(self._calls), _MAX_CALLS_AT_ONCE)

    async def finish(self) -> None:
        self._closing = True
        await self.settle()

    async def settle(self) -> None:
        if self._calls:
            await asyncio.wait(self._calls, timeout=_GRACE)
        await self._cancel_calls()  # A server with one slot can answer no control before that.
        await self.dispatcher.conclude()

    async def aclose(self) -> None:
        self._closing = True
        for listener in self._listeners:
            listener.close()
        for connection in self._server.connections:
            if connection.transport:
                connection.transport.abort()
        await self._cancel_calls()
        await self.dispatcher.aclose()
        await asyncio.sleep(0)  # The callbacks for the last calls run now.

    async def _cancel_calls(self) -> None:
        for call in self._calls:
            call.cancel()
        if self._calls:
            await asyncio.wait(self._calls)

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        caller = _HttpConnection(http, lambda: self._closing)
        endpoint = endpoint_at(http.path, self._rules.routes) or Endpoint("unknown")
        if http.method == "GET" and endpoint.name in ("usage", "health"):
            return web.json_response(
                self._usage() if endpoint.name == "usage" else {"status": "ok"}
            )
        route = ROUTES.get(endpoint.name)
        if route is None or route.method != http.method:
            return await caller.finish(self._not_served(http))
        asked = AgentRequest(
            route=route,
            path=http.path[:_MAX_NAME],
            model=endpoint.model or "",
            stream=endpoint.stream,
            headers=_headers_to_pass_on(http),
        )
        refusal = self._check_key(http, asked)
        if refusal and route.is_metered and not self._closing:
            self.dispatcher.note_wrong_key(asked)
        return await caller.finish(refusal or await self._call(http, asked, caller))

    def _not_served(self, http: web.BaseRequest) -> Answer:
        status = self._rules.unknown_route_status
        if http.method in ("HEAD", "OPTIONS") or self._closing:  # Clients warm a connection up so.
            return Answer(status)
        message = f"The gateway serves only these paths: {', '.join(self._rules.routes)}."
        asked = AgentRequest(route=None, path=http.path[:_MAX_NAME])
        return self.dispatcher.refuse(asked, RefusedError(status, "not_served", message))

    def _check_key(self, http: web.BaseRequest, asked: AgentRequest) -> Answer | None:
        """A refusal, unless the request has this trial's key."""
        bearer = http.headers.get("Authorization", "").partition(" ")[2].strip()
        in_headers = [http.headers.get(name) for name in ("x-api-key", "x-goog-api-key", "api-key")]
        keys = [key for key in (bearer, *in_headers, http.query.get("key")) if key]
        if not keys:
            message = "Send the API key from your environment."
            return Answer.error(asked.codec, 401, "missing_api_key", message)
        ours = self.key.encode()
        matches = any(secrets.compare_digest(key.encode(errors="replace"), ours) for key in keys)
        if self._closing or not matches:
            message = "This is not the API key of this trial."
            return Answer.error(
                asked.codec, self._rules.wrong_key_status, "invalid_api_key", message
            )
        return None

    async def _call(
        self, http: web.BaseRequest, asked: AgentRequest, caller: "_HttpConnection"
    ) -> Answer:
        task = asyncio.current_task()
        assert task is not None
        self._calls.add(task)  # aiohttp runs each request in a task of its own.
        task.add_done_callback(self._calls.discard)
        async with self._slots:
            try:
                asked = await _with_body(http, asked)
            except RefusedError as error:
                return self.dispatcher.refuse(asked, error)
            return await self.dispatcher.answer(asked, caller)

    def _usage(self) -> dict[str, Any]:
        usage, cap = self.dispatcher.ledger.usage, self.dispatcher.ledger.cap
        spent = self.dispatcher.spent_as_the_agent_knows()
        return {
            "total_cost_usd": spent,
            "max_cost_usd": cap,
            "budget_remaining_usd": None if cap is None else max(0.0, round(cap - spent, 12)),
            "requests": usage.calls,
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
        }


def _headers_to_pass_on(http: web.BaseRequest) -> dict[str, str]:
    """Several lines of one header mean the same as one line with commas."""
    values = {name: ",".join(http.headers.getall(name, ())) for name in PASSED_ON}
    return {
        name: value
        for name, value in values.items()
        if value.isascii() and value.isprintable() and value
    }


async def _with_body(http: web.BaseRequest, asked: AgentRequest) -> AgentRequest:
    """Read a request's body, or raise `RefusedError`."""
    if http.method == "GET":
        return asked
    try:
        body = json.loads(await http.clone(client_max_size=_MAX_REQUEST).read())
        if not isinstance(body, dict):
            raise ValueError("it must be a JSON object")
        if asked.stream and http.query.get("alt") != "sse":
            raise ValueError("the gateway streams only server-sent events: add ?alt=sse")
    except web.HTTPRequestEntityTooLarge:
        message = f"The request is larger than the limit of {_MAX_REQUEST >> 20} MB."
        raise RefusedError(413, "request_too_large", message) from None
    except (ValueError, RecursionError, web.RequestPayloadError) as error:
        message = f"The request cannot be read: {error}"
        raise RefusedError(400, "invalid_request_error", message) from None
    if asked.codec is GEMINI:
        return attrs.evolve(asked, body=body, model=asked.model[:_MAX_NAME])
    model = as_text(body.get("model"))[:_MAX_NAME]
    return attrs.evolve(asked, body=body, model=model, stream=bool(body.get("stream")))


class _HttpConnection:
    """An `AgentConnection` for one HTTP request."""

    def __init__(self, request: web.BaseRequest, trial_over: Callable[[], bool]) -> None:
        self._request = request
        self._trial_over = trial_over
        self._stream: web.StreamResponse | None = None

    @property
    def gone(self) -> bool:
        transport = self._request.transport
        return self._trial_over() or transport is None or transport.is_closing()

    async def send(self, answer: Answer) -> None:
        with suppress(ConnectionError):
            if self._stream is None:
                self._stream = web.StreamResponse(status=answer.status, headers=answer.headers)
                await self._stream.prepare(self._request)
            if not self.gone:
                await self._stream.write(answer.body)

    async def finish(self, answer: Answer) -> web.StreamResponse:
        if self._stream is None:
            return web.Response(status=answer.status, headers=answer.headers, body=answer.body)
        if not answer.broken:
            await self.send(answer)
        elif self._request.transport:  # A clean end would pass for a whole reply.
            self._request.transport.close()
        return self._stream
