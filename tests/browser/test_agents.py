"""The pages of the agent example, of an outside agent's request, and of the API."""

from playwright.sync_api import expect

from agentflow.integrations import Ask, Client
from tests.support.processes import agentflow

PLAN = '[{"name": "issue_credit", "args": {"customer": "Initech", "euros": 12}}]'


def test_a_typed_plan_an_outside_request_and_the_api_page(demo, sign_in, look, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    page = sign_in(demo, "demo")
    page.goto("/start/?workflow=agent")
    expect(page.get_by_text("No model is set up, so")).to_be_visible()
    page.get_by_label("goal").fill("Make it up to Initech")
    page.locator('[name="input:plan"]').fill(PLAN)
    look(page, "start-agent")
    page.get_by_role("button", name="Start agent").click()
    expect(page.locator(".banner")).to_contain_text("The agent wants to run issue_credit", timeout=20_000)
    look(page, "agent-task")

    agentflow("adduser", "bot", "--email", "bot@example.com", "--role", "agent", home=tmp_path)
    token = agentflow("token", "bot", home=tmp_path).stdout.strip()
    bot = Client(demo.url, token)
    made = bot.request(
        Ask("k", "Run refund", {"tool": "refund", "args": {"order": 1042, "euros": 80}}, editable=["args"])
    )
    page.goto(f"/approvals/{made.id}/")
    look(page, "outside-request")
    page.get_by_role("button", name="Approve and let the agent go on").click()
    assert bot.wait(made.id, 20).approved

    made = bot.request(Ask("edited", "Refund 400", {"euros": 400}, editable=["euros"]))
    page.goto(f"/approvals/{made.id}/")
    page.get_by_text("Edit before approving").click()
    page.get_by_label("Euros").fill("40")
    page.get_by_role("button", name="Approve with my edits").click()
    expect(page.locator("[data-said]")).to_contain_text("Approved: Edited version of “Refund 400”")
    expect(page.locator("[data-said]")).to_contain_text("from 400 to 40")

    page.request.put(
        "/api/v1/store/visits/Acme",
        data={"value": {"count": 3}},
        headers={"Authorization": f"Bearer {token}"},
    )
    page.get_by_role("link", name="Store").click()
    page.get_by_role("link", name="visits").click()
    expect(page.get_by_text("Acme")).to_be_visible()
    look(page, "store")
    page.goto("/api/v1/docs")
    page.get_by_text("Request Approval").click()
    expect(page.get_by_text("Ask on behalf of an agent")).to_be_visible()
