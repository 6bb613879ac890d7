"""The console in Chromium."""

import re

import pytest
from fastapi.responses import HTMLResponse

from langgraph_approval import Event
from tests.browser import browser, page  # noqa: F401
from tests.server.dev import eventually
from tests.server.plain import serving

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect
pytestmark = pytest.mark.xdist_group("server")


@pytest.fixture
def tab(page):  # noqa: F811
    """A page on which a breach of the Content-Security-Policy fails the test."""
    breaches = []
    page.on("console", lambda message: re.search("Content Security|Trusted", message.text) and breaches.append(message))
    yield page
    assert not breaches


@pytest.fixture
def url(site):
    with serving(site.app) as url:
        yield url


def sign_in(tab, address, name):
    tab.goto(address)
    tab.get_by_label("Access token").fill(f"{name}-token")
    tab.keyboard.press("Enter")


def click(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def test_an_approver_follows_a_notification_signs_in_and_approves_on_a_langgraph_server(server, tab):
    alice = server.sdk("alice")
    thread = alice.threads.create()["thread_id"]
    result = alice.runs.wait(thread, "agent", input={"messages": [{"role": "user", "content": "Pay 900 to Browser"}]})
    [link] = eventually(lambda: re.findall(rf"http://\S+\?request={result['__interrupt__'][0]['id']}", server.log))

    sign_in(tab, link, "nobody")
    expect(tab.get_by_role("alert")).to_contain_text("does not accept")
    sign_in(tab, link, "bob")
    card = tab.get_by_role("article")
    expect(card).to_contain_text("Browser")
    assert server.done(to="Browser") == []
    card.get_by_role("button", name="Approve", exact=True).dblclick()
    expect(card).to_contain_text("Approved by bob")
    assert server.finished(thread)[-1]["content"] == "Paid 900 to Browser."
    assert server.done(to="Browser") == [{"tool": "pay", "to": "Browser", "amount": 900}]
    assert tab.evaluate("document.cookie") == ""

    # The other views, under the server's blocking-call detector.
    click(tab, "Sign out")
    expect(tab.get_by_label("Access token")).to_be_visible()
    sign_in(tab, f"{server.url}/approvals?view=audit", "carol")
    expect(tab.get_by_role("table", name="Audit events")).to_contain_text("approve by bob")
    with tab.expect_download() as download:
        tab.get_by_role("link", name="CSV").click()
    assert "Browser" in download.value.path().read_text()
    tab.get_by_role("link", name="Agents").click()
    click(tab.get_by_role("group", name="State of balance"), "Disabled")
    eventually(lambda: "balance: disabled" in (server.folder / "approval.yaml").read_text())


def test_the_queue_is_live_and_a_stale_card_decides_nothing(site, url, tab):
    markup = "<img src=x onerror=alert(1)>\u202e"
    first = site.ask("pay", text=markup, amount=2**53 + 1)
    sign_in(tab, f"{url}/approvals/", "bob")
    card, queue = tab.get_by_role("article"), tab.get_by_role("list", name="Waiting requests")
    expect(card).to_contain_text(f"{markup[:-1]}\\u202e")
    assert tab.locator("main img").count() == 0
    expect(tab.get_by_role("navigation")).to_have_text("Queue")

    click(card, "Edit…")
    card.get_by_label("text", exact=True).fill('"checked"')
    second, third = site.ask("pay", amount=2), site.ask("pay", amount=3)
    expect(queue.get_by_role("link")).to_have_count(3)
    click(card, "Approve with changes")  # What was typed has outlived the refresh.
    assert eventually(lambda: site.done) == [("pay", "checked", 2**53 + 1)]
    expect(card).to_have_attribute("data-request-id", first.id)

    click(tab, "Next request")
    expect(card).to_have_attribute("data-request-id", second.id)
    tab.route("**/api/requests?*", lambda route: route.abort())  # So that the card goes stale.
    site.inbox.reject(second.id, by=site.approver("bob"), message="From the terminal.")
    click(card, "Approve")
    expect(tab.get_by_text("came too late")).to_be_visible()
    expect(card).to_contain_text("From the terminal.")

    queue.get_by_text("amount=3").click()
    click(card, "Reject…")
    card.get_by_label("Reason").fill("Too much.")
    click(card, "Reject")
    expect(card).to_contain_text("Rejected by bob")
    assert (site.inbox.get(third.id).message, len(site.done)) == ("Too much.", 1)


def test_the_queue_leads_past_what_waits_for_others_and_reports_a_failure_on_the_card_before(site, url, tab):
    rules = site.gate.source.store
    rules.put_policy(rules.read().document.policy("payments").model_copy(update={"approvals": 2}))
    _, *others = [site.ask("pay", user=user) for user in ("bob", "alice", "alice", "alice")]
    sign_in(tab, f"{url}/approvals/", "bob")
    card, queue = tab.get_by_role("article"), tab.get_by_role("list", name="Waiting requests")
    for request in others[:2]:
        expect(card).to_have_attribute("data-request-id", request.id)
        click(card, "Approve")
        click(tab, "Next request")
    expect(card).to_have_attribute("data-request-id", others[2].id)
    expect(queue.get_by_text("waits for others")).to_have_count(3)

    held = []
    tab.route("**/decision", lambda route: held.append(route))
    click(card, "Approve")
    queue.get_by_role("link").first.click()
    expect(card).to_contain_text("their own request")
    held[0].abort()
    expect(tab.get_by_text("decision on the previous request failed")).to_be_visible()


def test_the_audit_shows_what_an_observing_policy_would_have_stopped(site, url, tab):
    site.ask("search", text="<b>rivals</b>")
    site.ask("pay")
    site.ledger.audit.record([Event(kind="asked", tool="takes_no_arguments", args={})])
    sign_in(tab, f"{url}/approvals/?view=audit", "ida")
    events = tab.get_by_role("table", name="Audit events")
    expect(events).to_contain_text("takes_no_arguments")
    expect(events).to_contain_text("payments")
    click(tab, "Show 1 call that searches would have stopped")
    expect(events.get_by_role("row")).to_have_count(2)
    expect(events).to_contain_text("<b>rivals</b>")
    expect(tab.get_by_role("list", name="Events over time").get_by_role("listitem")).to_have_attribute(
        "title", re.compile(": 1 would have stopped$")
    )


def test_an_admin_edits_policies_and_tools_and_is_told_of_another_admins_change(site, url, tab):
    sign_in(tab, f"{url}/approvals/?view=policies", "carol")
    click(tab, "New policy")
    for name, text in {"name": "big-mail", "tools": "mail, fax_*", "when": "args.amount > 10", "timeout": "90"}.items():
        tab.locator(f"[name={name}]").fill(text)
    tab.get_by_label("Every agent").uncheck()
    click(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("Give its unit")
    tab.locator("[name=timeout]").fill("90m")
    click(tab, "Save")

    click(tab, "Edit big-mail")
    rules = site.gate.source.store
    rules.put_policy(rules.read().document.policy("big-mail").model_copy(update={"role": "legal"}))
    tab.locator("[name=severity]").select_option("critical")
    click(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("Someone else changed")
    expect(tab.locator("[name=role]")).to_have_value("legal")
    tab.locator("[name=severity]").select_option("critical")
    click(tab, "Save")
    expect(tab.get_by_role("row").filter(has_text="big-mail")).to_contain_text("critical")

    tab.goto(f"{url}/approvals/?view=agents&agent=sales")
    expect(tab.get_by_role("row").filter(has_text="payments")).to_contain_text("global")
    click(tab, "Attach big-mail")
    expect(tab.get_by_label("Detach big-mail")).to_be_visible()
    mail = tab.get_by_role("group", name="State of mail")
    click(mail, "Allow")
    expect(mail.get_by_role("button", name="Allow")).to_have_attribute("aria-pressed", "true")
    assert site.ask("mail", amount=5) is None
    [need] = site.inbox.get(site.ask("mail", amount=50).id).needs
    assert (need.policy, need.role, need.severity) == ("big-mail", "legal", "critical")


def test_a_page_on_another_port_can_neither_frame_the_console_nor_decide(site, url, page):  # noqa: F811
    request = site.ask("pay")
    sign_in(page, f"{url}/approvals/", "bob")
    expect(page.get_by_role("article")).to_be_visible()
    # The same host, so the browser sends even a SameSite cookie.
    with serving(HTMLResponse(f'<iframe src="{url}/approvals/"></iframe>')) as other:
        page.goto(other)
        assert page.frames[1].locator("body.lga").count() == 0
        with page.expect_response("**/decision") as reply:
            page.evaluate(
                """action => {
                    const form = Object.assign(document.createElement("form"), { action, method: "post" });
                    document.body.appendChild(form).submit();
                }""",
                f"{url}/approvals/api/requests/{request.id}/decision",
            )
    assert (reply.value.status, site.inbox.get(request.id).status) == (403, "open")
