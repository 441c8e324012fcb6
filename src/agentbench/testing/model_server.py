"""A model provider on loopback that says what it is told to."""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import attrs
from aiohttp import web

Json = dict[str, Any]


@attrs.frozen
class Reply:
    """One answer of a `ScriptedModel`, in whichever protocol it is asked for.

    Attributes:
        text: What the model says.
        tool_calls: The tools it calls, as pairs of name and arguments.
        input_tokens: All input, cached tokens included.
        output_tokens: All output.
        cached_tokens: The input that was read from the cache.
        cost_usd: A cost to state in the usage, as OpenRouter does.
        status: An HTTP status of 400 or more makes the reply an error.
        error: The error's message. With status 200 it comes inside the reply, after any
            streamed text.
        delay: Seconds before the reply starts.
        event_delay: Seconds between the events of a stream.
        cut_after: Drop the connection after this many events; a plain reply is dropped unsent.
    """

    text: str = ""
    tool_calls: Sequence[tuple[str, Mapping[str, Any]]] = attrs.field(default=(), kw_only=True)
    input_tokens: int = attrs.field(default=10, kw_only=True)
    output_tokens: int = attrs.field(default=5, kw_only=True)
    cached_tokens: int = attrs.field(default=0, kw_only=True)
    cost_usd: float | None = attrs.field(default=None, kw_only=True)
    status: int = attrs.field(default=200, kw_only=True)
    error: str | None = attrs.field(default=None, kw_only=True)
    delay: float = attrs.field(default=0, kw_only=True)
    event_delay: float = attrs.field(default=0, kw_only=True)
    cut_after: int | None = attrs.field(default=None, kw_only=True)


@attrs.frozen
class ModelRequest:
    """A request that a `ScriptedModel` received. The names of `headers` are in lower case."""

    path: str
    headers: Mapping[str, str]
    body: Json


Script = str | Reply | Callable[[ModelRequest], str | Reply | Awaitable[str | Reply]]


class ScriptedModel:
    """A server for chat completions, responses, embeddings and Anthropic messages.

    It gives `replies` in order and then repeats the last. Each is a text, a `Reply`, or a
    function (plain or async) that makes one from the `ModelRequest`. Use it in `async with`.

    Attributes:
        url: The server's origin, as Anthropic's client takes it.
        base_url: The same with `/v1`, as OpenAI's client and `Gateway` take it.
        requests: Every request so far.
    """

    url: str
    base_url: str

    def __init__(self, *replies: Script) -> None:
        self.requests: list[ModelRequest] = []
        self._replies = replies or ("OK",)

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=1 << 30)
        app.router.add_post(f"/v1/{{route:{'|'.join(_PROTOCOLS)}}}", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.base_url = f"{self.url}/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(self._runner.cleanup())

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = ModelRequest(http.path, headers, await http.json())
        self.requests.append(request)
        number = len(self.requests)
        script = self._replies[min(number, len(self._replies)) - 1]
        made = script(request) if callable(script) else script
        reply = await made if inspect.isawaitable(made) else made
        reply = Reply(reply) if isinstance(reply, str) else reply
        await asyncio.sleep(reply.delay)

        if reply.status >= 400:
            return web.json_response(_error(reply), status=reply.status)
        route = http.match_info["route"]
        whole, as_events = _PROTOCOLS[route]
        document = whole(reply, request.body, number) | {"model": request.body.get("model")}
        if request.body.get("stream") and as_events:
            events = list(as_events(document, request.body))
            return await _stream(http, reply, events, done=route == "chat/completions")
        if reply.cut_after is not None and http.transport:
            http.transport.close()
        return web.json_response(_error(reply) if reply.error else document)


async def _stream(
    http: web.Request, reply: Reply, events: list[Json], *, done: bool
) -> web.StreamResponse:
    if reply.error:
        events = [*events[:-2], _error(reply)]
    texts = [
        (f"event: {event['type']}\n" if not done else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ] + ["data: [DONE]\n\n"] * done
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with suppress(ConnectionError):
        await response.prepare(http)
        for text in texts[: reply.cut_after]:
            await response.write(text.encode())
            await asyncio.sleep(reply.event_delay)
    if reply.cut_after is not None and http.transport:
        http.transport.close()
    return response


def _error(reply: Reply) -> Json:
    code = reply.status if reply.status >= 400 else 502
    kind = "invalid_request_error" if code == 400 else "api_error"
    message = reply.error or "A scripted failure."
    return {"type": "error", "error": {"type": kind, "code": code, "message": message}}


def _words(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def _cost(reply: Reply) -> Json:
    return {} if reply.cost_usd is None else {"cost": reply.cost_usd}


def _embeddings(reply: Reply, body: Json, number: int) -> Json:
    given = body.get("input")
    count = len(given) if isinstance(given, list) and given and not isinstance(given[0], int) else 1
    data = [{"object": "embedding", "index": i, "embedding": [0.6, 0.8]} for i in range(count)]
    usage = {"prompt_tokens": reply.input_tokens, "total_tokens": reply.input_tokens}
    return {"object": "list", "data": data, "usage": usage | _cost(reply)}


def _chat(reply: Reply, body: Json, number: int) -> Json:
    calls = [
        {
            "id": f"call_{number}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(dict(arguments))},
        }
        for index, (name, arguments) in enumerate(reply.tool_calls)
    ]
    message = {"role": "assistant", "content": reply.text}
    choice = {
        "index": 0,
        "message": message | ({"tool_calls": calls} if calls else {}),
        "finish_reason": "tool_calls" if calls else "stop",
    }
    usage = {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
    head = {"id": f"chatcmpl-{number}", "object": "chat.completion", "created": 1}
    return head | {"choices": [choice], "usage": usage | _cost(reply)}


def _chat_events(whole: Json, body: Json) -> Iterator[Json]:
    head = whole | {"object": "chat.completion.chunk", "usage": None}
    (choice,) = whole["choices"]
    calls = choice["message"].get("tool_calls", [])
    for delta in [
        {"role": "assistant", "content": ""},
        *({"content": word} for word in _words(choice["message"]["content"])),
        *({"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls)),
        {},
    ]:
        reason = None if delta else choice["finish_reason"]
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
    if "cost" in whole["usage"] or (body.get("stream_options") or {}).get("include_usage"):
        yield head | {"choices": [], "usage": whole["usage"]}


def _response(reply: Reply, body: Json, number: int) -> Json:
    text = {"type": "output_text", "text": reply.text, "annotations": []}
    said: Json = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [text]}
    calls = [
        {"type": "function_call", "id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}"}
        | {"name": name, "arguments": json.dumps(dict(arguments))}
        for index, (name, arguments) in enumerate(reply.tool_calls)
    ]
    usage = {
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "output": [item | {"status": "completed"} for item in [said] * bool(reply.text) + calls],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": usage | _cost(reply),
    }


def _response_events(whole: Json, body: Json) -> Iterator[Json]:
    empty: Json = whole | {"status": "in_progress", "output": [], "usage": None}
    events: list[tuple[str, Json]] = [("created", {"response": empty})]
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            (part,) = item["content"]
            events.append(("output_item.added", at | {"item": item | {"content": []}}))
            at |= {"content_index": 0, "logprobs": []}
            events.append(("content_part.added", at | {"part": part | {"text": ""}}))
            events += [("output_text.delta", at | {"delta": word}) for word in _words(part["text"])]
            events.append(("output_text.done", at | {"text": part["text"]}))
            events.append(("content_part.done", at | {"part": part}))
        else:
            events.append(("output_item.added", at | {"item": item | {"arguments": ""}}))
            events.append(("function_call_arguments.delta", at | {"delta": item["arguments"]}))
            events.append(("function_call_arguments.done", at | {"arguments": item["arguments"]}))
        events.append(("output_item.done", {"output_index": index, "item": item}))
    for number, (name, fields) in enumerate([*events, ("completed", {"response": whole})]):
        yield {"type": f"response.{name}", "sequence_number": number} | fields


def _message(reply: Reply, body: Json, number: int) -> Json:
    said: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
    calls = [
        {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": dict(given)}
        for index, (name, given) in enumerate(reply.tool_calls)
    ]
    usage = {
        "input_tokens": reply.input_tokens - reply.cached_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": reply.output_tokens,
    }
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "content": said + calls,
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": usage | _cost(reply),
    }


def _message_events(whole: Json, body: Json) -> Iterator[Json]:
    usage = dict(whole["usage"])
    last = {name: usage.pop(name) for name in ("output_tokens", "cost") if name in usage}
    empty: Json = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": whole | empty}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            start = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": word} for word in _words(block["text"])]
        else:
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": last}
    yield {"type": "message_stop"}


_PROTOCOLS: dict[
    str, tuple[Callable[[Reply, Json, int], Json], Callable[[Json, Json], Iterator[Json]] | None]
] = {
    "chat/completions": (_chat, _chat_events),
    "responses": (_response, _response_events),
    "embeddings": (_embeddings, None),
    "messages": (_message, _message_events),
}
