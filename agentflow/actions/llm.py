"""Structured answers from any OpenAI-compatible endpoint."""

from decimal import Decimal
from typing import Any

from django.conf import settings

from agentflow import NotPerformed, Step, action
from agentflow.actions.http import retry_after
from agentflow.machine.data.schemas import require_match, require_schema
from agentflow.machine.data.values import Data, loads
from agentflow.machine.errors import Invalid

NO_MODEL = "No model is set up: set AGENTFLOW_LLM_MODEL, and AGENTFLOW_LLM_URL or AGENTFLOW_LLM_KEY."
SILENCE_SECONDS = 90
# A model that is shown its mistake often corrects it.
TRIES = 2
MAX_TOKENS = 4096


class BadAnswer(Exception):
    pass


class ModelRefused(Exception):
    pass


@action(emits="model_answered", effect="none", timeout=600)
def ask_model(
    step: Step, prompt: str, schema: dict[str, Any], system: str = "", into: str = "answer"
) -> Data:
    """Ask a language model for JSON that fits a schema."""
    require_schema(schema)
    return {into: complete(step, system, prompt, schema)}


def is_set_up() -> bool:
    """With neither a URL nor a key, nobody has said that prompts may go to OpenAI."""
    model, url, key = (getattr(settings, f"AGENTFLOW_LLM_{name}", "") for name in ("MODEL", "URL", "KEY"))
    return bool(model and (url or key))


def complete(step: Step, system: str, prompt: str, schema: Data, accepted: Data | None = None) -> Any:
    """The model is asked for `schema`. Its answer must fit `accepted`, if the caller checks the rest."""
    messages = [{"role": "system", "content": system}] if system else []
    messages.append({"role": "user", "content": prompt})
    for _ in range(TRIES):
        text = _ask(step, messages, schema)
        try:
            require_match(accepted or schema, answer := loads(text), "answer")
        except (ValueError, RecursionError) as error:
            problem = f"It is not JSON: {error}."
        except Invalid as error:
            problem = str(error)
        else:
            return answer
        messages.append({"role": "assistant", "content": text})
        messages.append({"role": "user", "content": f"That cannot be used. {problem} Answer again."})
    raise BadAnswer(f"The model gave no usable answer in {TRIES} tries. {problem}")


def _ask(step: Step, messages: Any, schema: Data) -> str:
    import openai  # It takes half a second and 30 MB, which most workers never need to spend.

    if not is_set_up():
        raise NotPerformed(NO_MODEL)
    # The client would fall back on OPENAI_API_KEY, and send it to whatever endpoint is named here.
    key, url = (
        getattr(settings, "AGENTFLOW_LLM_KEY", "") or "none",
        getattr(settings, "AGENTFLOW_LLM_URL", ""),
    )
    client = openai.OpenAI(api_key=key, base_url=url or "https://api.openai.com/v1", timeout=SILENCE_SECONDS)
    with client, step.span("model") as recorded:
        try:
            reply = client.chat.completions.create(
                model=settings.AGENTFLOW_LLM_MODEL,
                messages=messages,
                max_completion_tokens=MAX_TOKENS,
                response_format={"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}},
            )
        except openai.APITimeoutError as error:
            raise TimeoutError(f"The model was silent for {SILENCE_SECONDS} s.") from error
        except openai.RateLimitError as error:
            wait = retry_after(error.response.headers) or 0
            raise NotPerformed(
                f"The model's endpoint is limiting requests. {error}", retry_after=wait
            ) from None
        if not getattr(reply, "choices", None):
            raise BadAnswer("The endpoint's reply is not a chat completion. Check AGENTFLOW_LLM_URL.")
        tokens, message = (reply.usage and reply.usage.total_tokens) or 0, reply.choices[0].message
        step.spend(tokens * Decimal(str(getattr(settings, "AGENTFLOW_LLM_TOKEN_COST", 0.001))))
        recorded |= {"model": reply.model, "tokens": tokens, "answer": (message.content or "")[:10_000]}
    if message.refusal or reply.choices[0].finish_reason == "content_filter":
        raise ModelRefused(message.refusal or "The endpoint's content filter stopped the answer.")
    return message.content or ""
