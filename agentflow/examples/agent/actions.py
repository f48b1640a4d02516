import json
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from agentflow import NotPerformed, Step, action
from agentflow.actions import llm
from agentflow.examples.models import Product
from agentflow.machine.actions.registration import registry
from agentflow.machine.data.values import Data
from agentflow.machine.errors import Invalid

MAX_CALLS = 20
INSTRUCTIONS = (
    "Plan the tool calls that reach the user's goal. Answer with JSON alone: "
    '{"plan": [{"name": TOOL, "args": {...}}, ...]}. Use as few calls as you can. The tools:\n'
)


class Call(TypedDict):
    name: str
    args: dict[str, Any]


@action(effect="none", timeout=600)
def make_plan(
    step: Step,
    goal: str,
    tools: list[str],
    plan: list[Call] | None = None,
    results: Sequence[dict[str, Any]] = (),
    rejected: Sequence[dict[str, Any]] = (),
) -> Data:
    """Ask the model for a plan, unless the task was given one."""
    if plan is not None and not rejected:
        return {"plan": plan, "by_model": False}
    if not llm.is_set_up():
        raise NotPerformed(f"{llm.NO_MODEL} Or retry with a `plan` of your own as a correction.")
    prompt = goal
    if results:
        prompt += f"\n\nThese calls have been made, so leave them out: {json.dumps(results)}"
    if rejected:
        prompt += f"\n\nA person rejected these calls. Heed their reasons: {json.dumps(rejected)}"
    described = [
        {"name": name, "does": registry[name].describe()["summary"], "args": _parameters(name)}
        for name in tools
    ]
    wanted = _plan_of({"anyOf": [_call_of({"const": name}, _parameters(name)) for name in tools]})
    shaped = _plan_of(_call_of({"type": "string"}, {"type": "object"}))
    proposed = llm.complete(step, INSTRUCTIONS + json.dumps(described), prompt, wanted, shaped)["plan"]
    made = [result["call"] for result in results]
    # A model that plans afresh often starts from the top.
    fresh = [call for call in proposed if call not in made and call not in (plan or [])[: len(made)]]
    return {"plan": made + fresh, "by_model": True}


@action(emits="checked", effect="none")
def check_plan(step: Step, plan: list[Call], tools: list[str], results: list[dict[str, Any]]) -> Data:
    """Check the rest of the plan, and say what its next call needs."""
    left = plan[len(results) :]
    problems = (_problem(n, call, tools) for n, call in enumerate(left, len(results) + 1))
    problem = next(filter(None, problems), "")
    if problem or not left:
        return {"problem": problem, "call": None, "cost": 0, "needs_approval": False}
    tool = registry[left[0]["name"]]
    return {"problem": "", "call": left[0], "cost": float(tool.cost), "needs_approval": tool.needs_approval}


@action(effect="none")
def look_up_stock(step: Step, sku: Annotated[str, Field(max_length=50)]) -> Data:
    """Find how many of a product are in stock."""
    return {"in_stock": Product.objects.filter(sku=sku).values_list("in_stock", flat=True).first()}


def _problem(number: int, call: Call, tools: list[str]) -> str:
    if call["name"] not in tools:
        return f"Call {number} names {call['name'][:100]!r}, which is not one of {', '.join(tools)}."
    signature = registry[call["name"]].signature
    if unknown := sorted(call["args"].keys() - set(signature.names)):
        return f"Call {number}: {call['name']} has no parameter {unknown[0][:100]!r}."
    try:
        signature.bind(call["args"])
    except Invalid as error:
        return f"Call {number}, {call['name']}: {error}"
    return ""


def _parameters(tool: str) -> Data:
    return registry[tool].signature.json_schema() | {"additionalProperties": False}


def _call_of(name: Data, args: Data) -> Data:
    return _object_of(name=name, args=args)


def _plan_of(call: Data) -> Data:
    return _object_of(plan={"type": "array", "items": call, "maxItems": MAX_CALLS})


def _object_of(**properties: Data) -> Data:
    exactly = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties} | exactly
