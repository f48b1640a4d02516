"""The demo's agent that runs elsewhere, as its approver and an operator meet it."""

from playwright.sync_api import expect


def test_a_call_is_approved_resolved_found_and_paused(demo, sign_in, look):
    approver = sign_in(demo, "approver", width=390)
    approver.get_by_role("link", name="Run refund").click()
    for words in ("back to the customer's card", "look_up_order", "Not run"):
        expect(approver.locator("main")).to_contain_text(words)
    look(approver, "call-request")
    approver.get_by_role("button", name="Approve and let the agent run refund").dblclick()
    expect(approver.locator("[data-said]")).to_contain_text("Approved: Run refund")

    page = sign_in(demo, "operator")
    page.get_by_role("link", name="Agents", exact=True).click()
    page.get_by_label("Reason for refund").fill("The bank is down.")
    page.get_by_role("button", name="Pause refund").dblclick()
    expect(page.locator("[data-said]")).to_contain_text("is paused")
    page.reload()
    expect(page.get_by_role("button", name="Resume refund")).to_be_visible()
    look(page, "agents")
    page.get_by_label("Search threads").fill("7731")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="ticket-7732")).to_have_count(0)
    page.get_by_role("link", name="ticket-7731").click()
    look(page, "thread")
    page.get_by_role("link", name="refund", exact=True).click()
    look(page, "call-in-doubt")
    page.get_by_role("link", name="Record what happened").click()
    page.get_by_label("It happened", exact=True).check()
    page.get_by_label("Reason").fill("The bank shows it.")
    look(page, "call-resolve")
    page.get_by_role("button", name="Record this answer").click()
    expect(page.locator("main")).to_contain_text("refund has run")
