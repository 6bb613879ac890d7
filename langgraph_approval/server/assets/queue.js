// The live queue, with the card of one request beside it. Only the person changes which card that is.

import { address, api, latest } from "./api.js";
import { renderCard } from "./card.js";
import { button, el, fill } from "./dom.js";
import { alertLine, filterBar, severityFilter, severityTag, textFilter } from "./parts.js";

const POLL_MS = 2000;
const PAGE = 50;
const MOST = 1000;

export function queueView() {
  const [listProblem, cardProblem] = [alertLine(), alertLine()];
  const count = el("h2", { "aria-live": "polite" }, "Loading…");
  const [list, more] = [el("ul", { class: "requests", "aria-label": "Waiting requests" }), el("div", { class: "more" })];
  const [holder, onward] = [el("div"), el("div", { class: "lga-row" })];
  const filters = filterBar(() => ((limit = PAGE), loadList()), severityFilter(), textFilter("Agent", "agent"), textFilter("Tool", "tool"));
  const root = el(
    "div",
    { class: "queue" },
    el("section", { class: "panel", "aria-label": "Queue" }, count, filters, listProblem, list, more),
    el("section", { class: "detail", "aria-label": "Request" }, cardProblem, holder, onward),
  );
  let limit = PAGE;
  let items = new Map(); // From a request's line, as JSON, to its element.
  let requests = [];
  let selected = new URLSearchParams(location.search).get("request");
  let card = null;

  const loadList = latest(() => api("requests", { params: { ...filters.values(), limit, brief: true } }), showList, listProblem);
  const loadCard = latest(() => api(`requests/${encodeURIComponent(selected)}/card`), showCard, cardProblem);
  const lineOf = (id) => JSON.stringify(requests.find((request) => request.id === id));
  // One's own requests, and those that need a second approver, stay in the list with nothing left to do.
  const nextRequest = () => requests.find(({ id, yours }) => yours && id !== selected);

  function showList(page) {
    const before = lineOf(selected);
    requests = page.requests;
    const keys = requests.map((request) => JSON.stringify([request, timeLeft(request)]));
    if (keys.join() !== [...items.keys()].join()) {
      const focused = list.querySelector(":focus")?.dataset.id;
      items = new Map(keys.map((key, i) => [key, items.get(key) ?? item(requests[i])]));
      fill(list, [...items.values()]);
      if (focused) list.querySelector(`[data-id="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
    }
    const heading = requests.length ? `${requests.length.toLocaleString("en")}${page.next ? "+" : ""} waiting` : "Nothing is waiting";
    if (count.textContent !== heading) count.textContent = heading;
    document.title = `${heading} · Approvals`;
    const rest = !page.next ? "" : limit < MOST ? "Show more" : "More are waiting. Use the filters to reach them.";
    const showMore = () => ((limit = Math.min(MOST, limit * 3)), loadList());
    if (more.textContent !== rest) fill(more, rest && (limit < MOST ? button(rest, showMore) : el("small", null, rest)));
    if (!selected && requests.length) choose((nextRequest() ?? requests[0]).id);
    else if (!selected) fill(holder, el("p", { class: "empty" }, "Requests for your roles appear here as they arrive."));
    // A card can be large, so it is fetched again only if its line does not vouch for it.
    else if (card?.due_at && (!before || before !== lineOf(selected))) loadCard();
    mark();
  }

  function item(request) {
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      choose(request.id, true);
    };
    const facts = [request.agent, request.requester && `asked by ${request.requester}`, timeLeft(request), !request.yours && "waits for others"];
    const link = el(
      "a",
      { href: address("./", { request: request.id }), "data-id": request.id, onclick },
      el("span", { class: "lga-row" }, el("b", null, request.tool), el("span", { class: "lga-space" }), severityTag(request.severity)),
      el("code", null, request.summary),
      el("small", null, facts.filter(Boolean).join(" · ")),
    );
    return el("li", null, link);
  }

  function mark() {
    for (const link of list.querySelectorAll("a")) link.ariaCurrent = link.dataset.id === selected ? "true" : null;
    const done = card && (!card.decisions.length || requests.some(({ id, yours }) => id === selected && !yours));
    const offer = done && nextRequest();
    const next = () => choose(nextRequest().id, true);
    if (Boolean(offer) !== onward.hasChildNodes()) fill(onward, offer && button("Next request", next));
  }

  async function choose(id, focus) {
    [selected, card] = [id, null];
    history.replaceState(null, "", address("./", { request: id }));
    fill(holder);
    fill(cardProblem);
    mark();
    await loadCard();
    if (focus) holder.firstChild?.focus();
  }

  function showCard(newer) {
    if (JSON.stringify(newer) === JSON.stringify(card)) return; // Keeps what is being typed.
    const focused = holder.contains(document.activeElement);
    fill(holder, renderCard((card = newer), decide));
    if (focused) holder.firstChild.focus({ preventScroll: true });
    mark();
  }

  async function decide({ request_id, ...body }) {
    try {
      await api(`requests/${encodeURIComponent(request_id)}/decision`, { method: "POST", body });
    } catch (error) {
      if (request_id !== selected) cardProblem.textContent = `Your decision on the previous request failed. ${error.message}`;
      else if (error.status === 409) {
        cardProblem.textContent = "Your decision came too late, and was not recorded.";
        await loadCard();
      }
      throw error;
    }
    loadCard().then(() => loadList());
  }

  async function poll() {
    if (!root.isConnected) return;
    if (!document.hidden) await loadList();
    setTimeout(poll, POLL_MS);
  }

  if (selected) loadCard();
  loadList().then(() => setTimeout(poll, POLL_MS));
  return root;
}

function timeLeft({ expires_at }) {
  const minutes = Math.floor((new Date(expires_at) - Date.now()) / 60_000);
  if (minutes < 1) return "under a minute left";
  const hours = Math.floor(minutes / 60);
  return `${hours > 47 ? `${Math.floor(hours / 24)} days` : `${hours ? `${hours} h ` : ""}${minutes % 60} min`} left`;
}
