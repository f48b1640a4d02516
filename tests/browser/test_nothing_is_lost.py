"""Two admins in one draft, a session that ends, and a button that is pressed twice."""

import re

from playwright.sync_api import expect

from tests.support.processes import agentflow


def open_editor(page, name):
    page.goto("/admin/")
    page.get_by_role("link", name=name, exact=True).click()
    page.get_by_role("link", name="Edit").click()


def save(page):
    page.get_by_role("button", name="Save the draft").click()


def said(page):
    return page.locator("[data-said]")


def twice(page, name):
    """Sends the form, and at once again, as a double click does before the first answer has come."""
    button = page.get_by_role("button", name=name)
    button.evaluate(
        "b => { fetch(b.form.getAttribute('action') ?? location.href, {method: 'POST', body: new FormData(b.form, b)}); b.click(); }"
    )


def sign_in_again(page, demo):
    tab = page.context.new_page()
    tab.goto("/sign-in/")
    tab.locator("[name=username]").fill("demo")
    tab.locator("[name=password]").fill(demo.passwords["demo"])
    tab.keyboard.press("Enter")
    tab.locator("form.account").wait_for()
    tab.close()


def test_two_admins_changes_merge_and_a_discard_loses_nothing(demo, sign_in, look):
    one, other = sign_in(demo, "demo", 1280), sign_in(demo, "demo", 1280)
    for page in (one, other):
        open_editor(page, "report")
    one.get_by_label("Deadline").fill("5d")
    one.get_by_label("Remind every").fill("2d")
    save(one)
    expect(said(one)).to_contain_text("The draft is saved")
    other.get_by_label("Description").fill("Quarterly figures")
    other.get_by_label("Remind every").fill("3h")
    save(other)
    expect(said(other)).to_contain_text("Choose which to keep")
    look(other, "clash")
    other.get_by_label("Keep mine").check()
    twice(other, "Save the draft")
    expect(said(other)).to_contain_text("merged with yours")
    for label, value in {"Deadline": "5d", "Description": "Quarterly figures", "Remind every": "3h"}.items():
        expect(other.get_by_label(label)).to_have_value(value)

    other.get_by_role("button", name="Save and review").click()
    other.get_by_label("Reason").fill("Longer to decide")
    twice(other, "Publish as version 2")
    expect(said(other)).to_have_text("Version 2 is published. New tasks start on it.")
    expect(other.get_by_role("row", name="Version 2")).to_contain_text("Longer to decide")

    one.goto("/admin/agentflow/workflow/add/")
    one.get_by_label("Name").fill("leave")
    twice(one, "Make the draft")
    expect(one.get_by_role("heading", level=1)).to_have_text("Draft of leave")
    other.goto(one.url)
    other.get_by_label("Description").fill("An hour of work")
    one.get_by_text("Discard the draft").click()
    twice(one, "Discard it for good")
    expect(said(one)).to_have_text("The draft of leave is discarded.")
    other.get_by_label("Row 3, next").fill("@failed")
    expect(other.locator(".diagram")).to_contain_text("failed")
    save(other)
    expect(said(other)).to_contain_text("your copy of it has taken its place")
    expect(other.get_by_label("Description")).to_have_value("An hour of work")


def test_work_outlasts_the_session_with_and_without_javascript(demo, sign_in, look):
    page = sign_in(demo, "demo")
    open_editor(page, "order")
    page.context.clear_cookies(name="agentflow_demo")
    page.get_by_label("Description").fill("Typed while signed out")
    expect(page.get_by_role("link", name="Sign in again in a new tab")).to_be_visible()
    sign_in_again(page, demo)
    save(page)
    expect(said(page)).to_contain_text("The draft is saved")

    page.goto("/inbox/")
    page.get_by_role("link", name="Ivy Clinic").click()
    page.get_by_label("Comment").fill("Still here")
    page.context.clear_cookies(name="agentflow_demo")
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_text("What you typed is still here")).to_be_visible()
    sign_in_again(page, demo)
    page.get_by_role("button", name="Reject").click()
    expect(page.locator("blockquote")).to_have_text("Still here")

    plain = sign_in(demo, "demo", java_script_enabled=False)
    open_editor(plain, "order")
    expect(plain.get_by_label("Description")).to_have_value("Typed while signed out")
    plain.get_by_label("Description").fill("Two\nlines")
    plain.context.clear_cookies(name="agentflow_demo")
    save(plain)
    expect(plain.get_by_role("alert")).to_contain_text("Your session has ended")
    sign_in_again(plain, demo)
    plain.get_by_role("button", name="Send it again").click()
    expect(plain.get_by_role("alert")).to_contain_text("opened before you last signed in")
    plain.get_by_role("button", name="Send it again").click()
    expect(plain.get_by_label("Description")).to_have_value("Two\nlines")


def test_an_approver_loses_no_edit_and_is_told_the_truth(demo, sign_in, look, tmp_path):
    agentflow(
        "start", "credit", "--input", '{"customer": "Lark", "euros": 310, "why": "Late"}', home=tmp_path
    )
    page = sign_in(demo, "approver", 320)
    page.get_by_role("link", name="Lark").click()
    page.evaluate("window.stayed = true")
    approve = page.get_by_role("button", name="Approve")
    page.get_by_text("Edit before approving").click()
    expect(approve).not_to_contain_text("my edits", use_inner_text=True)
    page.get_by_label("Euros").fill("200")
    expect(approve).to_have_text("Approve with my edits", use_inner_text=True)
    page.get_by_text("Hand it to somebody else").click()
    page.get_by_label("Hand it to").select_option("demo")
    page.get_by_role("button", name="Hand over").click()
    expect(said(page)).to_contain_text("A hand-over cannot carry your edits")
    expect(page.get_by_label("Euros")).to_have_value("200")
    look(page, "hand-over")
    page.get_by_label("Euros").fill("12.5")
    approve.click()
    expect(said(page)).to_have_text("Euros: Write a whole number, such as 1250.")
    page.get_by_label("Euros").fill("90000")
    approve.click()
    expect(said(page)).to_contain_text("nobody could approve the edited request")
    expect(page.get_by_label("Make this edit anyway")).not_to_be_checked()
    page.get_by_label("Euros").fill("200")
    twice(page, "Approve with my edits")
    expect(said(page)).to_have_text(re.compile(r"^Approved: .*\s+Euros was changed from 310 to 200\.$"))
    expect(page.get_by_role("link", name="Next request")).to_be_visible()
    assert page.evaluate("window.stayed")
    look(page, "approved")

    page.goto("/account/")
    twice(page, "Make a token")
    secret = page.locator(".secret").inner_text()
    page.reload()
    expect(page.locator(".secret")).to_have_text(secret)
    page.get_by_role("link", name="Done").click()
    expect(page.get_by_role("button", name="Revoke")).to_have_count(1)


def test_the_editor_can_be_learnt_from_the_screen(demo, sign_in, look):
    page = sign_in(demo, "demo", 1280)
    open_editor(page, "report")
    names = page.locator(".grid > li > :is(input, select)")
    assert (
        names.evaluate_all(
            "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.value)"
        )
        == []
    )
    page.get_by_text("Look up an action").click()
    expect(page.locator(".reference")).to_contain_text("Its events are reserved, out_of_stock.")
    page.get_by_role("button", name="Add a row below row 11").click()
    page.get_by_label("Row 12, state").fill("WHY")
    page.get_by_label("Row 12, event").fill("answered")
    expect(page.get_by_label("Settings of WHY").get_by_label("Question")).to_be_visible()
    page.get_by_role("button", name="Remove row 12").click()

    page.get_by_label("Row 5, action").select_option("send_email")
    page.get_by_label("Row 5, to").fill("context.recipients")
    for name, text in {"subject": 'It\'s "rejected", sorry: {x}', "body": "context.note"}.items():
        page.get_by_label(f"Row 5, {name}").fill(text)
    page.get_by_label("How row 5 gives subject").select_option("Text")
    expect(page.locator("#live").get_by_role("status")).to_have_text("It can be published")
    look(page, "editor-arguments")
    page.get_by_role("button", name="Save and simulate").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Simulate report, as drafted")
    open_editor(page, "report")
    expect(page.get_by_label("Row 5, subject")).to_have_value('It\'s "rejected", sorry: {x}')
    expect(page.get_by_label("How row 5 gives subject")).to_have_value("text")
    expect(page.get_by_label("How row 5 gives body")).to_have_value("")
