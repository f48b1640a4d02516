"""Judges our CEL by the language's own conformance cases, which npm's @bufbuild/cel-spec carries.

npm install @bufbuild/cel-spec
node -e 'import("@bufbuild/cel-spec/testdata/conformance.js").then(({tests}) =>
  console.log(JSON.stringify(tests, (key, value) => Object.is(value, -0) ? "-0" : value)))' > cases.json
uv run python -m tests.benchmarks.conformance cases.json
"""

import base64
import json
import re
import sys
from collections import Counter
from pathlib import Path

from agentflow.machine.data.cel.evaluation import Evaluation
from agentflow.machine.data.cel.mistakes import mistakes_in
from agentflow.machine.data.cel.syntax import parse
from agentflow.machine.data.cel.tokens import BadSyntax
from agentflow.machine.data.cel.types import TYPES, Failed, Type, UInt, as_key

SCALARS = {
    "int64Value": int,
    "uint64Value": lambda text: UInt(int(text)),
    "doubleValue": float,
    "stringValue": str,
    "boolValue": bool,
    "bytesValue": base64.b64decode,
    "nullValue": lambda _: None,
    "typeValue": lambda name: Type(name.removeprefix("google.protobuf.").lower()),
}


def value_of(written):
    ((kind, value),) = written.items()
    if kind == "listValue":
        return [value_of(item) for item in value.get("values", ())]
    if kind == "mapValue":
        return {
            as_key(value_of(entry["key"])): value_of(entry["value"]) for entry in value.get("entries", ())
        }
    return SCALARS[kind](value)


def typed(value):
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return [typed(item) for item in value] if isinstance(value, list) else (type(value), repr(value))


def judge(case):
    # A table has no protocol buffers, no containers, and no variable with a dot in its name.
    names = [declared["name"] for declared in case.get("typeEnv", ())]
    if re.search("objectValue|enumValue", json.dumps(case)) or case.get("container") or "." in "".join(names):
        return "not applicable"
    if case.get("checkOnly"):
        return "not applicable"
    expects_error = "evalError" in case or "anyEvalErrors" in case
    variables = {name: value_of(given["value"]) for name, given in case.get("bindings", {}).items()}
    try:
        tree = parse(case["expr"])
    except BadSyntax:
        return "right" if expects_error else "refused at publishing"
    try:
        got = typed(Evaluation(variables).value(tree, {}))
    except Failed:
        got = Failed
    wanted = case.get("value") or case.get("typedResult", {}).get("result") or {"boolValue": True}
    if got == (Failed if expects_error else typed(value_of(wanted))):
        return "right"
    is_refused = tree.free_names().difference(variables, TYPES) or any(mistakes_in(case["expr"], tree))
    return "refused at publishing" if is_refused else "wrong"


def cases_in(suite):
    yield from (test["original"] for test in suite.get("tests", ()))
    for inner in suite.get("suites", ()):
        yield from cases_in(inner)


def main():
    total = Counter()
    for suite in json.loads(Path(sys.argv[1]).read_text())["suites"]:
        verdicts = [(judge(case), case["expr"]) for case in cases_in(suite)]
        total += (counts := Counter(verdict for verdict, _ in verdicts))
        print(
            suite["name"],
            dict(counts),
            *(f"\n  wrong: {expr}" for verdict, expr in verdicts if verdict == "wrong"),
        )
    print("All", dict(total))


if __name__ == "__main__":
    main()
