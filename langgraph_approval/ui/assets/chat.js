// The notebook's chat. See chat_widget.py.

import { renderCard } from "./card.js";
import { button, el, fill, folded } from "./dom.js";
import { connect, follow } from "./kernel.js";

const MODES = { always_ask: "Always ask", allow_same_arguments: "Allow same arguments", full_access: "Full access" };
const CALL_STATUS = { open: "no result yet", success: "done", error: "refused or failed" };

/** Makes `parent` hold one element per item, and leaves those alone whose key it had before. */
function keyed(parent, make, keyOf = (item) => item.key) {
  let nodes = new Map();
  return (items) => {
    const before = nodes;
    nodes = new Map();
    for (const item of items) {
      let key = keyOf(item);
      while (nodes.has(key)) key += "+";
      nodes.set(key, before.get(key) ?? make(item));
    }
    for (const [key, node] of before) {
      if (nodes.has(key)) continue;
      // Never onto a button, where a key that is still held would press it.
      if (node.contains(document.activeElement)) parent.focus({ preventScroll: true });
      node.remove();
    }
    let next = parent.firstChild;
    for (const node of nodes.values()) node === next ? (next = next.nextSibling) : parent.insertBefore(node, next);
  };
}

function entry({ role, text, label, status }) {
  if (role !== "call") return el("div", { class: `lga-said lga-${role}` }, el("span", { class: "lga-unseen" }, `${role}: `), text);
  const head = el("div", null, el("code", null, label), el("span", { class: "lga-tag", "data-status": status }, CALL_STATUS[status]));
  return el("div", { class: "lga-call" }, head, text && folded([text], 3));
}

function questionCard({ key, text, choices }, call) {
  const problem = el("p", { class: "lga-problem", role: "alert" });
  const input = el("textarea", { rows: 1, "aria-label": "Answer" });
  const json = el("input", { type: "checkbox" });
  const answer = (text, as_json) => {
    controls.disabled = true;
    call("answer", { key, text, as_json }).catch((error) => {
      problem.textContent = error.message;
      controls.disabled = false;
    });
  };
  const actions = choices
    ? Object.entries(choices).map(([label, value]) => button(label, () => answer(value, true)))
    : [button("Send answer", () => answer(input.value, json.checked), { class: "lga-primary" }), el("label", null, json, " as JSON")];
  const controls = el("fieldset", { class: "lga-form" }, !choices && input, el("div", { class: "lga-row" }, actions));
  return el("article", { class: "lga-card", "aria-label": "Question" }, el("b", null, "The run has a question"), folded(text), problem, controls);
}

function settingsBar(run) {
  const mode = el("select", { "aria-label": "Mode", onchange: () => change({ mode: mode.value }) });
  const plan = el("input", { type: "checkbox", role: "switch", onchange: () => change({ plan: plan.checked }) });
  const count = el("summary");
  const list = el("ul", { tabindex: -1 });
  const revoking = el("fieldset", null, list);
  const grants = el("details", { class: "lga-grants" }, count, revoking);
  const planLabel = el("label", { title: "Only tools that are declared read-only exist" }, plan, " Plan only");
  const staged = el("span", { class: "lga-notice", role: "status" }, "Not in force yet: the change goes with this chat's next run.");
  const node = el("header", null, el("label", null, "Mode ", mode), planLabel, grants, staged);
  const revoke = ({ id, label }) => button("Revoke", () => change({ revoke: id }), { class: "lga-link", "aria-label": `Revoke ${label}` });
  const showGrants = keyed(list, (grant) => el("li", null, el("code", null, grant.label), revoke(grant)), (grant) => grant.id);
  const option = ({ name, available, reason }) =>
    el("option", { value: name, disabled: !available }, MODES[name], reason && ` (withheld: ${reason})`);
  const showModes = keyed(mode, option, JSON.stringify);
  let current;

  // The controls show what Python holds, so a change that failed is seen to have failed.
  const change = (what) => run("change", what).then(() => update(current));
  function update(settings) {
    node.hidden = !(current = settings);
    if (!settings) return;
    showModes(settings.modes);
    showGrants(settings.grants);
    mode.value = mode.dataset.mode = settings.mode;
    plan.checked = settings.plan;
    staged.hidden = !settings.staged;
    grants.hidden = !settings.grants.length;
    count.textContent = `Remembered approvals (${settings.grants.length})`;
  }
  return { node, update, controls: [mode, plan, revoking] };
}

export default {
  render({ model, el: host }) {
    const { root, problem, call, run, close } = connect(model, host, "Chat");
    const bar = settingsBar(run);
    const earlier = button("Show earlier messages", () => run("earlier"), { class: "lga-link" });
    const entries = el("div", { class: "lga-stack", role: "log", "aria-label": "Conversation", tabindex: -1 });
    const draft = el("div", { class: "lga-said lga-agent" });
    // Reversed, so that the browser keeps it scrolled to the end.
    const history = el("div", { class: "lga-history" }, el("div", { class: "lga-stack" }, earlier, entries, draft));
    const cards = el("div", { class: "lga-stack", role: "group", "aria-label": "Requests", tabindex: -1 });
    const questions = el("div", { class: "lga-stack", role: "group", "aria-label": "Questions", tabindex: -1 });
    const failure = el("p", { class: "lga-problem", role: "alert" });
    const activity = el("small", { role: "status" });
    const carryOn = button("Continue the run", () => run("carry_on"));
    const stop = button("Stop", () => run("stop"));

    function say() {
      const text = input.value;
      if (!text.trim() || send.disabled) return;
      input.value = "";
      call("say", { text }).catch((error) => {
        problem.textContent = error.message;
        input.value ||= text;
      });
    }
    const onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      say();
    };
    const input = el("textarea", { rows: 1, "aria-label": "Message", placeholder: "Message the agent", onkeydown });
    const send = button("Send", say);
    const composer = el("div", { class: "lga-composer" }, input, send, stop, carryOn);
    root.append(bar.node, history, cards, questions, failure, problem, composer, activity);

    // A card that is gone cannot show its error, as when another tab was quicker.
    const decide = (decision) =>
      call("decide", decision).catch((error) => {
        if (!model.get("cards").some((card) => card.id === decision.request_id)) problem.textContent = error.message;
        throw error;
      });
    const showQuestions = keyed(questions, (question) => questionCard(question, call));
    const showActivity = () => {
      const { busy, questions } = model.get("status");
      const open = model.get("cards").length + questions.length;
      activity.textContent = busy ? "Working…" : open ? `${open} waiting. A new message would cancel ${open > 1 ? "them" : "it"}.` : "";
    };
    const showCards = keyed(cards, (card) => renderCard(card, decide));
    follow(model, "entries", keyed(entries, entry, JSON.stringify));
    follow(model, "cards", (all) => (showCards(all), showActivity()));
    follow(model, "draft", (text) => fill(draft, text));
    follow(model, "status", (status) => {
      bar.update(status.settings);
      showQuestions(status.questions);
      showActivity();
      if (status.busy) problem.textContent = "";
      failure.textContent = status.error ?? "";
      earlier.hidden = !status.earlier;
      stop.hidden = !status.busy;
      carryOn.hidden = status.busy || !status.unfinished;
      for (const control of [send, ...bar.controls]) control.disabled = status.busy;
    });
    return close;
  },
};
