from agentflow import engine
from agentflow.api import traces
from agentflow.records.models import OutsideSpan
from tests.support.tables import publish

TRACE = {"object": "trace", "id": "trace_1", "workflow_name": "w", "group_id": "t"}


def span(name, **more):
    times = {"started_at": "2026-01-01T00:00:00Z", "ended_at": "2026-01-01T00:00:01Z"}
    return (
        {
            "object": "trace.span",
            "id": name,
            "trace_id": "trace_1",
            "span_data": {"type": "novel", "name": name},
        }
        | times
        | more
    )


def test_spans_come_in_any_order_count_once_and_show_only_from_the_tasks_own_agent(api, cast, client):
    publish("INIT | task_received | | | @completed")
    engine.start("flow", {}, thread_id="t", by=cast.agent)
    child = span("<b>\x00child", parent_id="parent", error={"message": "boom"})
    assert api(cast.agent, "/traces", {"data": [child, 7, span("x", started_at="soon")]}).json() == {
        "accepted": 1,
        "skipped": 2,
    }
    assert api(cast.agent, "/traces", {"data": [span("parent"), child, TRACE]}).status_code == 200
    api(cast.other_agent, "/traces", {"data": [TRACE, span("forged")]})
    assert len(api(cast.agent, "/tasks/t/trace").json()["items"]) == 2
    client.force_login(cast.operator)
    page = client.get("/tasks/t/trace/").text
    assert page.index("novel parent") < page.index("novel &lt;b&gt;")
    assert "forged" not in page


def test_a_large_batch_is_kept_and_one_past_the_limit_keeps_its_first_items(api, cast, monkeypatch):
    def batch(name):
        return {
            "data": [
                span(f"{name}{n}", span_data={"input": "x" * size})
                for n, size in enumerate((9_000_000, 2_000_000, 5))
            ]
        }

    assert api(cast.agent, "/traces", batch("a")).json() == {"accepted": 3, "skipped": 0}
    monkeypatch.setattr(traces, "MAX_TRACES", 10_000_000)
    assert api(cast.agent, "/traces", batch("b")).status_code == 413
    assert sorted(OutsideSpan.objects.values_list("ref", flat=True)) == ["a0", "a1", "a2", "b0"]
