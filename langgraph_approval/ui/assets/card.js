// The approval card. Needs card.css, and dom.js beside this file.
//
//   renderCard(card, onDecide) -> HTMLElement
//
// `card` is what langgraph_approval.ui.card.card_data() returns. Python has turned every value into text, because
// JavaScript would round 2**53 + 1 and turn 1.0 into 1. To show newer data, render again and replace the element.
//
// `onDecide(decision)` returns a promise. The card is disabled until it settles. If it rejects, the card shows the
// error's message and is enabled again, with whatever was typed. If it resolves, the card stays disabled.
//
//   {request_id, type: "approve", remember?: "same_arguments" | "tool"}
//   {request_id, type: "edit", edits: {key: text | null}}    only the changed fields; give them to card.edited_args()
//   {request_id, type: "reject", message?: text}
//
// Colours follow the system. Set `color-scheme` on `.lga` to choose.

import { button, counted, el, fill, folded, marked } from "./dom.js";

const REMEMBER = { same_arguments: "these arguments", tool: "this tool" };
const OUTCOME = { approve: "Approved", edit: "Approved with changes", reject: "Rejected" };
// A card can appear under a pointer that was about to click something else.
const ARMING_MS = 400;

export function renderCard(card, onDecide) {
  const problem = el("p", { class: "lga-problem", role: "alert" });
  const outcome = el("p", { class: "lga-outcome", role: "status" });
  const controls = el("fieldset", { class: "lga-controls", "aria-label": "Decision", disabled: true });
  setTimeout(() => (controls.disabled = false), ARMING_MS);

  async function decide(decision) {
    if (controls.disabled) return;
    root.focus({ preventScroll: true });
    controls.disabled = true;
    problem.textContent = "";
    try {
      await onDecide({ request_id: card.id, ...decision });
      outcome.textContent = OUTCOME[decision.type];
    } catch (error) {
      problem.textContent = error?.message ?? String(error);
      controls.disabled = false;
    }
  }

  function showChoices() {
    const may = (type) => card.decisions.includes(type);
    const open = (form) => () => {
      fill(controls, form(card, decide, () => (showChoices(), root.focus())));
      controls.querySelector("textarea, button").focus();
    };
    const choices = [
      may("approve") && button("Approve", () => decide({ type: "approve" }), { class: "lga-primary" }),
      may("approve") && card.remember.length > 0 && button("Approve and remember…", open(rememberForm)),
      may("edit") && card.args.some((arg) => arg.editable) && button("Edit…", open(editForm)),
      may("reject") && button("Reject…", open(rejectForm), { class: "lga-danger" }),
    ];
    problem.textContent = "";
    fill(controls, el("div", { class: "lga-row" }, choices));
  }

  const facts = { server: card.server, agent: card.agent, "asked by": card.requester };
  const root = el(
    "article",
    {
      class: "lga lga-card",
      "aria-label": `Approval request for ${card.tool}`,
      "data-request-id": card.id,
      "data-severity": card.severity,
      tabindex: -1,
    },
    el(
      "header",
      null,
      el("h3", null, card.tool),
      Object.entries(facts).map(([name, value]) => value && el("span", { class: "lga-fact" }, `${name} `, el("b", null, value))),
      el("span", { class: "lga-space" }),
      card.severity && el("span", { class: "lga-severity" }, `${card.severity} severity`),
      card.due_at && countdown(card),
    ),
    card.notice && el("p", { class: "lga-notice", role: "alert" }, card.notice),
    card.description && el("div", { class: "lga-description" }, folded([card.description], 4)),
    argumentList(card),
    el("p", { class: "lga-reason" }, el("b", null, "Why "), card.reason),
    card.approvals.length > 0 && el("ul", { class: "lga-approvals", "aria-label": "Approvals" }, card.approvals.map(progress)),
    card.status && el("p", { class: "lga-status" }, card.status),
    problem,
    card.decisions.length > 0 && controls,
    outcome,
  );
  showChoices();
  return root;
}

function argumentList(card) {
  const row = (name, kind, ...value) => [
    el("dt", null, name, el("small", null, kind)),
    el("dd", { "data-kind": kind }, value),
  ];
  const rows = [
    ...card.args
      .filter((arg) => arg.value && !arg.in_diff)
      .map((arg) => row(marked(arg.name), arg.kind, arg.warning && el("p", { class: "lga-warning" }, arg.warning), folded(arg.value))),
    ...card.diffs.map((diff) => row(diff.name, "change", diff.warning && el("p", { class: "lga-warning" }, diff.warning), diff.blocks.map(diffBlock))),
  ];
  return rows.length ? el("dl", { class: "lga-args", "aria-label": "Arguments" }, rows) : el("p", { class: "lga-muted" }, "No arguments.");
}

function diffBlock({ change, text }) {
  const tag = { removed: "del", added: "ins", same: "div" }[change];
  return el(tag, { class: "lga-block" }, el("span", { class: "lga-unseen" }, `${change}: `), folded(text, change === "same" ? 3 : 12));
}

function progress({ policy, role, needed, by, met }) {
  const who = `${by.length} of ${counted(needed, "approval")} from ${role ?? "any approver"}`;
  const text = met && by.length < needed ? "confirmed by the requester" : by.length ? `${who} (${by.join(", ")})` : who;
  return el("li", { "data-met": met }, el("b", null, policy), ` ${text}`);
}

function countdown(card) {
  const due = new Date(card.due_at);
  const time = el("time", { class: "lga-time", role: "timer", datetime: card.due_at, title: due.toLocaleString() });
  tick(new WeakRef(time), due);
  return time;
}

// Only a display: the browser's clock may be wrong, so the gate decides what is too late.
function tick(reference, due) {
  const time = reference.deref();
  const seconds = Math.ceil((due - Date.now()) / 1000);
  if (!time) return;
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  const left = hours > 47 ? `${Math.floor(hours / 24)} days` : hours ? `${hours} h ${minutes % 60} min` : minutes ? `${minutes} min` : `${seconds} s`;
  const text = seconds > 0 ? `${left} left` : "time is up";
  if (time.textContent !== text) time.textContent = text;
  time.classList.toggle("lga-urgent", seconds < 60);
  if (seconds > 0) setTimeout(tick, 1000, reference, due);
}

function decisionForm(fields, buttons, cancel) {
  const onkeydown = (event) => {
    if (event.key === "Escape") cancel();
    else if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && buttons.length === 1) buttons[0].click();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  return el("div", { class: "lga-form", onkeydown }, fields, el("div", { class: "lga-row" }, buttons, button("Cancel", cancel)));
}

function rememberForm(card, decide, cancel) {
  const choice = (remember) => button(`Approve and remember ${REMEMBER[remember]}`, () => decide({ type: "approve", remember }));
  const hint = el("p", { class: "lga-muted" }, "It lasts in this thread, until you revoke it or change the mode.");
  return decisionForm(hint, card.remember.map(choice), cancel);
}

function rejectForm(card, decide, cancel) {
  const reason = el("textarea", { rows: 2 });
  const reject = () => decide({ type: "reject", ...(reason.value.trim() && { message: reason.value.trim() }) });
  const field = el("label", null, "Reason, for the agent (optional)", reason);
  return decisionForm(field, [button("Reject", reject, { class: "lga-primary lga-danger" })], cancel);
}

function editForm(card, decide, cancel) {
  const fields = card.args.filter((arg) => arg.editable).map(editField);
  const submit = () => decide({ type: "edit", edits: Object.fromEntries(fields.flatMap((field) => field.changes())) });
  const approve = button("Approve with changes", submit, { class: "lga-primary" });
  return decisionForm(fields.map((field) => field.node), [approve], cancel);
}

function editField(arg) {
  const source = arg.source ?? arg.value?.join("") ?? "";
  const name = arg.name.join("");
  const rows = source.split("\n", 10).length;
  const input = el("textarea", { rows, spellcheck: "false", "aria-label": name, placeholder: !arg.value && "not given" });
  input.value = source;
  const omit = el("input", { type: "checkbox", "aria-label": `Leave out ${name}`, onchange: () => (input.disabled = omit.checked) });
  const node = el(
    "div",
    { class: "lga-field" },
    el(
      "div",
      { class: "lga-row" },
      el("b", null, marked(arg.name)),
      el("small", null, arg.json ? "as JSON" : "as text"),
      el("span", { class: "lga-space" }),
      arg.value && !arg.required && el("label", null, omit, " leave out"),
    ),
    input,
  );
  return { node, changes: () => (omit.checked ? [[arg.key, null]] : input.value === source ? [] : [[arg.key, input.value]]) };
}
