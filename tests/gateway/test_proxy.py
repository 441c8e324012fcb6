"""Settings, keys, routes and the record of calls."""

import io
import pickle
import subprocess
import sys

import aiohttp
import attrs
import pytest
from aiohttp import web

from agentbench import Gateway, InputError
from agentbench.contracts.dialects.ridges import PROXY as RIDGES
from agentbench.testing import Reply, ScriptedModel
from support.gateway import PRICES, REAL_KEY, in_front_of, raw_provider, rigged

CHAT = "/api/v1/chat/completions"


def test_settings_pickle_and_hide_the_key():
    gateway = Gateway(api_key=f"{REAL_KEY}\n", max_cost_usd=1, prices=PRICES)
    assert pickle.loads(pickle.dumps((gateway, RIDGES))) == (gateway, RIDGES)
    assert attrs.evolve(gateway) == gateway
    assert gateway.api_key == REAL_KEY
    assert REAL_KEY not in repr(gateway)
    assert RIDGES.cap(gateway) == 1
    assert RIDGES.cap(Gateway(api_key="k")) == 0.29


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("api_key", None),
        ("api_key", f"{REAL_KEY}\nX: y"),
        ("base_url", "openrouter.ai/api/v1"),
        ("base_url", f"https://me:{REAL_KEY}@example.com/v1"),
        ("max_cost_usd", -1),
        ("max_cost_usd", float("nan")),
        ("max_cost_usd", "1"),
        ("prices", [1, 2]),
        ("prices", {"m": 3}),
        ("prices", {"m": (1, -2)}),
        ("prices", {"m": {"input": 1, "ouput": 2}}),
    ],
)
def test_a_wrong_setting_is_named_without_showing_the_key(name, value):
    with pytest.raises(InputError, match=f"^{name}: ") as caught:
        Gateway(**{"api_key": "k", name: value})
    assert REAL_KEY not in str(caught.value)


def test_importing_the_gateway_loads_no_http_library():
    code = "import sys, agentbench.gateway; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_rules_set_the_variables_the_seed_the_usage_and_the_refusal():
    async with rigged(Reply(cost_usd=0.2), rules=attrs.evolve(RIDGES, seed=7)) as rig:
        await rig.post(CHAT, seed=1)
        usage = await (await rig.http.get("/api/v1/usage")).json()
        await rig.post("/api/v1/embeddings", input="a")
        refused = await rig.post(CHAT)
    assert rig.session.environment("http://sandbox-proxy:80") == {
        "SANDBOX_PROXY_URL": "http://sandbox-proxy:80",
        "OPENROUTER_API_KEY": rig.session.key,
        "RIDGES_MAX_COST_USD": "0.29",
    }
    assert [request.body.get("seed") for request in rig.model.requests] == [7, None]
    assert usage == {
        "total_cost_usd": 0.2,
        "max_cost_usd": 0.29,
        "budget_remaining_usd": 0.09,
        "requests": 1,
        "prompt_tokens": 10,
        "completion_tokens": 5,
    }
    assert refused == (429, '{"detail": "Evaluation run cost budget exceeded"}')


async def test_rules_set_the_answers_to_other_routes_and_keys():
    async with rigged(rules=RIDGES) as rig:
        assert (await rig.http.get("/healthz")).status == 200
        assert (await rig.http.get(CHAT)).status == 403
        assert (await rig.post("/v1/chat/completions"))[0] == 403
        assert (await rig.post(CHAT, headers={}))[0] == 401
        assert (await rig.post(CHAT, headers={"Authorization": "Bearer wröng"}))[0] == 403
    assert rig.model.requests == []


async def test_a_stand_in_key_serves_one_trial_and_dies_with_it():
    async with ScriptedModel() as model, aiohttp.ClientSession() as http:
        async with in_front_of(model.base_url) as first, in_front_of(model.base_url) as second:
            headers = {"x-api-key": first.session.key}
            url = f"http://127.0.0.1:{first.session.port}/v1/messages"
            assert (await second.post(headers=headers))[0] == 401
            async with http.post(url, headers=headers, json={"model": "m"}) as response:
                assert (await response.json())["type"] == "message"
        with pytest.raises(aiohttp.ClientConnectionError):  # On a connection that was kept, too.
            await http.post(url, headers=headers, json={"model": "m"})


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer of-its-own"}])
async def test_a_call_without_the_stand_in_key_leaves_a_warning(headers):
    async with rigged() as rig:
        await rig.post("/v1/messages", headers=headers)

    [warning] = rig.session.warnings
    assert "/v1/messages" in warning
    assert "did not send the API key" in warning


async def test_the_provider_gets_the_real_key_and_only_the_headers_it_needs():
    async with rigged() as rig:
        extra = {"anthropic-beta": "b", "Cookie": "c", "OpenAI-Organization": "o"}
        await rig.post("/v1/messages", headers={"x-api-key": rig.session.key} | extra)
    headers = rig.model.requests[0].headers
    assert headers["x-api-key"] == REAL_KEY
    assert headers["anthropic-beta"] == "b"
    assert not {"cookie", "openai-organization"} & set(headers)
    assert rig.session.key not in str(headers)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reply", [Reply(REAL_KEY), Reply(status=401, error=REAL_KEY)])
async def test_the_real_key_is_never_echoed(reply, stream):
    async with rigged(reply) as rig:
        _, text = await rig.post(stream=stream)
    assert "*" * len(REAL_KEY) in text
    session = rig.session
    told = [text, rig.calls, session.warnings, session.provider_failure, session.environment()]
    assert REAL_KEY not in str(told)


async def test_a_redirect_is_not_followed():
    async def provider(request):
        return web.Response(status=307, headers={"Location": f"{other.base_url}/chat/completions"})

    async with ScriptedModel() as other, raw_provider(provider) as url, in_front_of(url) as rig:
        assert (await rig.post())[0] == 502
    assert other.requests == []
    assert "base_url" in rig.session.provider_failure


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"", 400),
        (b"\xff", 400),
        (b"[]", 400),
        (b'{"model": 3}', 400),
        (b'{"model": "m", "max_tokens": NaN}', 400),
        pytest.param(b"[" * 100_000, 400, id="deep"),
        pytest.param(None, 413, id="huge"),
    ],
)
async def test_a_malformed_request_is_refused_unsent(data, status):
    body = io.BytesIO(b" " * (33 << 20) if data is None else data)
    async with rigged() as rig:
        headers = {"x-api-key": rig.session.key}
        async with rig.http.post("/v1/messages", data=body, headers=headers) as response:
            assert response.status == status
    assert rig.model.requests == []
