"""The card by itself, on a page with a strict Content-Security-Policy."""

from dataclasses import replace

import pytest

from langgraph_approval.testing import call
from langgraph_approval.ui.card import ASSETS, card_data
from tests.browser import browser, page  # noqa: F401
from tests.rig import Rig

POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; require-trusted-types-for 'script'"
SHOW = """async (card) => {
  const { renderCard } = await import("/card.js");
  window.seen = [];
  document.addEventListener("securitypolicyviolation", (event) => seen.push(event.violatedDirective));
  document.body.append(renderCard(card, async (decision) => seen.push(decision.type)));
}"""


@pytest.fixture
def show(page):  # noqa: F811
    def serve(route):
        if name := route.request.url.rpartition("/")[2]:
            return route.fulfill(path=ASSETS / name)
        html = '<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="/card.css">'
        return route.fulfill(body=html, content_type="text/html", headers={"Content-Security-Policy": POLICY})

    def show(**args):
        [request] = Rig("middleware").make([call("send", to="a")]).say()
        page.route("**/*", serve)  # Nothing leaves the browser.
        page.goto("http://localhost/")
        page.evaluate(SHOW, card_data(replace(request, args=args)))
        page.locator("fieldset:enabled").wait_for()
        return page

    return show


def test_long_text_is_folded_and_opens_in_full(show):
    text = "a line 😀\n" * 5000 + "x" * 40_000 + "\u202ethe end"
    shown = show(to=text)
    assert "the end" not in shown.text_content("dd") and "invisible characters" in shown.text_content("dd")
    shown.get_by_role("button", name="more characters").click()
    assert shown.text_content("dd .lga-text") == text.replace("\u202e", "\\u202e")
    assert shown.text_content("mark") == "\\u202e" and shown.evaluate("seen") == []


def test_the_keyboard_alone_decides_once(show):
    shown = show(to="a")
    for key in ("Tab", "Tab", "Tab", "Enter", "Escape", "Tab", "Enter", "Enter", "Enter"):
        shown.keyboard.press(key)
    assert shown.evaluate("seen") == ["approve"]
