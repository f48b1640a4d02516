"""What an operator is shown before a command, and after a batch."""

from playwright.sync_api import expect


def test_a_correction_is_typed_in_fields_and_runs_only_once_it_can_succeed(demo, sign_in, look):
    page = sign_in(demo, "operator")
    page.goto("/tasks/?view=failed&q=report-q1-")
    page.locator("[data-rows] a").first.click()
    page.get_by_role("link", name="Go further back, or correct it").click()
    page.evaluate("window.stayed = true")
    preview, confirm = page.locator("#preview"), page.get_by_role("button", name="Retry as previewed")
    page.get_by_label("Other values").fill('{"recipient": ["new@example.com"]}')
    expect(preview).to_contain_text("Did you mean 'recipients'?")
    page.get_by_label("Other values").fill("")
    page.get_by_text("Correct the task").click()
    page.get_by_label("Quarter").fill("3")
    expect(preview).to_contain_text("query_data used the old value of quarter")
    expect(preview.locator(".diff")).to_contain_text("Removed: 1Added: 3")
    expect(confirm).to_be_disabled()
    look(page, "retry-blocked")
    page.get_by_label("The effect of generate_report").select_option("Undo it, and then do it again")
    expect(preview).to_contain_text("undoes generate_report, and then runs it again")
    page.get_by_label("Reason").fill("Wrong quarter")
    confirm.click()
    expect(page.locator(".banner")).to_contain_text("Send sales-q3.pdf")
    assert (page.evaluate("window.stayed"), "retry" in page.url) == (True, False)

    page.goto("/tasks/order-1008/compensate/")
    expect(preview).to_contain_text(
        "Undo email_customer. Email the customer that the order has been called off."
    )
    expect(preview).to_contain_text("Cents7800")
    look(page, "compensate")
    page.goto("/tasks/order-1012/")
    expect(page.locator(".banner")).to_contain_text("These effects still stand: take_inventory, debit_budget")


def test_a_batch_that_fails_again_says_so_and_lists_keep_their_filters(demo, sign_in, look):
    page = sign_in(demo, "operator")
    page.goto("/tasks/?workflow=report")
    page.get_by_role("link", name="Can be retried").click()
    expect(page.get_by_label("Workflow")).to_have_value("report")
    here = page.url
    page.get_by_role("button", name="Retry").click()
    assert (page.url, page.locator("#retry").evaluate("b => b.validationMessage")) == (
        here,
        "Tick some tasks first.",
    )
    page.get_by_label("Select report-q1-").nth(1).check()
    expect(page.locator("#paused")).to_be_visible()
    mailbox = page.context.new_page()
    mailbox.goto("/mailbox/")
    mailbox.get_by_role("button", name="Stall the mail server").click()
    page.get_by_role("button", name="Retry").click()
    page.get_by_label("Reason").fill("Try again")
    page.get_by_role("button", name="Retry 1 task").click()
    expect(page.get_by_role("status")).to_contain_text(
        "Ended with failures: 0 done, 1 failed", timeout=60_000
    )
    expect(page.locator("tbody")).not_to_contain_text("Running")
    look(page, "batch-failed")
    page.get_by_role("link", name="All batches").click()
    expect(page.locator(".rows")).to_contain_text("Try again")
    look(page, "batches")

    page.goto("/audit/")
    page.get_by_label("Action").fill("debit_budget")
    with page.expect_download() as export:
        page.get_by_role("button", name="Export as CSV").click()
    lines = export.value.path().read_text().splitlines()[1:]
    assert (len(lines) > 10, all("debit_budget" in line for line in lines)) == (True, True)
