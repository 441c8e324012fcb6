"""One trial's calls, from the agent's request to the record of it."""

import asyncio
from collections.abc import Callable

import anyio
import attrs

from agentbench.gateway import model_names
from agentbench.gateway.answer import JSON, AgentConnection, Answer
from agentbench.gateway.call import Call
from agentbench.gateway.editor import Editor, SearchingModelError
from agentbench.gateway.health import Health
from agentbench.gateway.ledger import Ledger
from agentbench.gateway.local_answers import local_answer
from agentbench.gateway.notices import Notices
from agentbench.gateway.pricing import Charge, Pricing, no_price
from agentbench.gateway.protocols import parse
from agentbench.gateway.provider import Provider
from agentbench.gateway.replay import Playback, Recording
from agentbench.gateway.reply import CallFailure, Measure, ProviderReply
from agentbench.gateway.request import AgentRequest, RefusedError, Request
from agentbench.gateway.rules import FINAL, ProxyRules
from agentbench.gateway.translated_reply import TranslatedReply
from agentbench.gateway.upstream import Upstream
from agentbench.gateway.usage import Usage

_CONTROL_TIMEOUT = 20  # Seconds.
_OVER_CAP = "The cost cap has been reached."  # A replay knows such a call by these words.
_NOT_SENT = "The gateway refused a call. {}."
_NOT_SERVED = "The agent asked for {}, which the gateway does not serve."
_WRONG_KEY = "The gateway refused {}, as the agent did not send the API key from its environment."


class Dispatcher:
    """Answers each call from a recording, by itself, or from the provider and under the cap.

    Attributes:
        ledger: What has been spent.
        health: Whether the provider has failed.
    """

    def __init__(
        self,
        provider: Provider,
        rules: ProxyRules,
        cap: float | None,
        *,
        on_spend: Callable[[Usage], object] | None = None,
        on_call: Callable[[Call], object] | None = None,
        recording: Recording | None = None,
    ) -> None:
        self._provider = provider
        self._rules = rules
        self._on_call = on_call
        self._notices = Notices()
        self._editor = Editor(provider, rules, self._notices)
        self._pricing = Pricing(provider, self._notices)
        self._upstream = Upstream(provider, self._notices)
        self._playback = Playback(recording) if recording else None
        self.ledger = Ledger(self._pricing, cap, on_spend)
        self.health = Health(provider.host, provider.model or rules.model or provider.deployment)

    async def aclose(self) -> None:
        await self._upstream.aclose()

    async def answer(self, asked: AgentRequest, caller: AgentConnection | None = None) -> Answer:
        """Answer a call. It is counted and recorded before the agent can see its end."""
        try:
            replayed = self._playback.answer(asked) if self._playback else None
            if replayed:
                return self._replayed(*replayed)
            document = local_answer(asked, self._provider)
            if document:
                self._record(asked.ended(status=200, estimated=True, reply=document))
                return Answer.of(document)
            request, translation = self._editor.edited(asked)
            if not request.route.is_metered:
                return await self._send(asked, request, None, caller)
            return await self._send_under_cap(asked, request, translation, caller)
        except RefusedError as error:
            if isinstance(error, SearchingModelError):
                self.health.note_refusal(self._provider.model or asked.model, str(error))
            return self.refuse(asked, error)

    def refuse(self, asked: AgentRequest, error: RefusedError) -> Answer:
        """Record a call that is not sent, and give the error in the agent's protocol."""
        answer = Answer.error(asked.codec, error.status, error.code, str(error))
        over_cap = self._rules.over_cap
        if error.code == "cost_cap_reached" and over_cap:
            answer = Answer(over_cap.status, {"Content-Type": JSON}, over_cap.body.encode())
        if asked.route is None:
            self._notices.add(_NOT_SERVED, [asked.path])
        elif error.status in (400, 413):
            self._notices.add(_NOT_SENT, [str(error).rstrip(".")])
        reply = parse(answer.body)
        self._record(asked.ended(status=answer.status, refused=True, error=str(error), reply=reply))
        return answer.retried(False)

    def note_wrong_key(self, asked: AgentRequest) -> None:
        """Warn of a call that lacked the trial's key.

        The call is not recorded, because another program on the machine may have made it.
        """
        self._notices.add(_WRONG_KEY, [asked.path])

    async def _send_under_cap(
        self,
        asked: AgentRequest,
        request: Request,
        translation: TranslatedReply | None,
        caller: AgentConnection | None,
    ) -> Answer:
        await self._pricing.look_up(request.model)
        async with self.ledger.reserve(request):
            if self.ledger.exhausted:
                self.ledger.note_capped()
                raise RefusedError(FINAL, "cost_cap_reached", _OVER_CAP)
            can_hold_cap = self.ledger.can_hold_cap(request)
            if can_hold_cap is False:
                raise self._unpriced(request)
            if caller and caller.gone:
                return Answer()
            # A reply that may yet be refused is held back until its end.
            answer = await self._send(asked, request, translation, caller, live=bool(can_hold_cap))
            is_reply = answer.status < 300 and not answer.broken
            if is_reply and self.ledger.can_hold_cap(request) is False:
                error = self._unpriced(request)
                return Answer.error(asked.codec, error.status, error.code, str(error))
            return answer

    def _unpriced(self, request: Request) -> RefusedError:
        self._pricing.note_unpriced(request.model)
        self.health.note_refusal(request.model, no_price(request.model))
        return RefusedError(FINAL, "model_has_no_price", no_price(request.model))

    async def _send(
        self,
        asked: AgentRequest,
        request: Request,
        translation: TranslatedReply | None,
        caller: AgentConnection | None,
        *,
        live: bool = True,
    ) -> Answer:
        reply = ProviderReply(request)
        rewrite = translation.event if translation else None
        try:
            answer = await self._upstream.exchange(
                request, reply, caller if live else None, rewrite
            )
        finally:
            call = self._settled(asked, request, reply, abandoned=bool(caller and caller.gone))
            if translation:
                call = attrs.evolve(
                    call, reply=translation.document(reply), upstream_reply=reply.document
                )
            self._record(call)
        return translation.answer(reply, answer) if translation else answer

    def _settled(
        self, asked: AgentRequest, request: Request, reply: ProviderReply, *, abandoned: bool
    ) -> Call:
        """Count a call that went to the provider, however it ended."""
        failure = reply.failure
        call = asked.ended(
            model=request.model,
            status=reply.status or (failure.status if failure else None),
            error=failure.message if failure else None,
            reply=reply.document,
        )
        if not request.route.is_metered:
            return call
        measure = reply.measure()
        charge = self._pricing.charge(request, measure)
        if reply.ended and not failure:
            self._pricing.learn(request, charge)
            self._check_model(request)
        self.health.note(request, reply)
        self.ledger.add(charge)
        return _charged(call, charge, measure, is_whole=reply.ended and not abandoned)

    def _check_model(self, request: Request) -> None:
        recorded = self._provider.model or self._rules.model
        if recorded and request.route.kind == "turn":
            template = f"The agent used {{}}, but the trial's recorded model is {recorded}."
            if not model_names.is_same(recorded, request.model):
                self._notices.add(template, [request.model])

    def _replayed(self, call: Call, answer: Answer) -> Answer:
        if call.refused and call.error == _OVER_CAP:
            self.ledger.note_capped()
        if call.usage.calls:
            self.ledger.add(Charge({call.model: call.usage}, "replay"))
        self._record(call)
        return answer

    def _record(self, call: Call) -> None:
        if self._on_call:  # Through the loop, which logs its errors and keeps them from the call.
            asyncio.get_running_loop().call_soon(self._on_call, call)

    async def conclude(self) -> None:
        """Decide whether the provider failed. Call this once the agent's calls are over."""
        await self.health.decide(self._control)
        if self._playback and self._playback.provider_failure and not self.health.has_worked:
            self.health.failure = self._playback.provider_failure

    async def _control(self, request: Request) -> CallFailure | None:
        """Make a call of the gateway's own. Its cost is the trial's, but it is not the agent's."""
        await self._pricing.look_up(request.model)
        reply = ProviderReply(request)
        with anyio.move_on_after(_CONTROL_TIMEOUT) as limit:
            await self._upstream.exchange(request, reply)
        if limit.cancelled_caught:
            reply.failure = reply.failure or CallFailure(408, f"no reply in {_CONTROL_TIMEOUT} s")
        measure = reply.measure()
        if not measure.free:
            self.ledger.add(self._pricing.charge(request, measure, calls=0))
        return reply.failure

    def spent_as_the_agent_knows(self) -> float:
        """A replayed agent that watches its budget must see what it saw the first time."""
        replayed = self._playback.recorded_cost if self._playback else 0.0
        return round((self.ledger.usage.cost_usd or 0.0) + replayed, 12)

    @property
    def warnings(self) -> list[str]:
        of_replay = self._playback.warnings if self._playback else []
        return [*of_replay, *self.ledger.warnings, *self.health.warnings, *self._notices.warnings]


def _charged(call: Call, charge: Charge, measure: Measure, *, is_whole: bool) -> Call:
    total = charge.total
    return attrs.evolve(
        call,
        input_tokens=total.input_tokens,
        output_tokens=total.output_tokens,
        cached_tokens=total.cached_tokens,
        cache_write_tokens=total.cache_write_tokens,
        reasoning_tokens=total.reasoning_tokens,
        cost_usd=total.cost_usd,
        cost_source=charge.source,
        estimated=charge.estimated,
        cut_short=not (measure.free or is_whole),
    )
