// Every policy, and the form that creates or edits one.

import { button, el, fill } from "./dom.js";
import { SEVERITIES, alertLine, field, panel, row, select, severityTag, table } from "./parts.js";
import { approvalOf, matchOf, scopeOf, settingsOf } from "./settings.js";

export function policiesView() {
  const problem = alertLine();
  const [editor, list] = [el("div"), el("div")];
  const settings = settingsOf(null, problem, show);

  function show({ policies }) {
    const rows = policies.map((policy) =>
      row(
        [el("b", null, policy.name), " ", severityTag(policy.severity)],
        matchOf(policy),
        approvalOf(policy),
        policy.enforcement,
        scopeOf(policy),
        button("Edit", () => edit(policy), { "aria-label": `Edit ${policy.name}` }),
      ),
    );
    const body = rows.length ? table("Policies", ["Policy", "Calls", "Approval", "Enforcement", "Agents", ""], rows) : el("p", { class: "empty" }, "No policies yet.");
    fill(list, panel("Policies", button("New policy", () => edit(null), { class: "lga-primary" }), body));
  }

  function edit(old, message) {
    let { revision } = settings.current;
    const formProblem = fill(alertLine(), message);
    const close = () => (fill(editor), list.querySelector("button").focus());
    const path = old ? `policies/${encodeURIComponent(old.name)}` : "policies";

    async function send(method, body) {
      if (form.inert) return;
      form.inert = true;
      try {
        await settings.change(method, path, body, revision);
        close();
      } catch (error) {
        formProblem.textContent = error.message;
        if (error.status !== 409) return;
        // What was typed is kept, unless saving it would undo the other person's edit of this very policy.
        const theirs = old && settings.current.policies.find(({ name }) => name === old.name);
        if (theirs && JSON.stringify(theirs) !== JSON.stringify(old)) edit(theirs, error.message);
        else revision = settings.current.revision;
      } finally {
        form.inert = false;
      }
    }

    const remove = () => confirm(`Delete the policy ${old.name}? Calls that it stops will no longer need its approval.`) && send("DELETE");
    const shown = old ?? settings.current.policy_defaults;
    const onsubmit = (event) => (event.preventDefault(), send(old ? "PUT" : "POST", read(form, shown)));
    const actions = [el("button", { class: "lga-primary" }, "Save"), button("Cancel", close), el("span", { class: "lga-space" }), old && button("Delete…", remove, { class: "lga-danger" })];
    const form = el("form", { class: "policy-form", onsubmit }, fields(shown, settings.current.agents), formProblem, el("div", { class: "lga-row" }, actions));
    fill(editor, panel(old ? `Edit ${old.name}` : "New policy", null, form));
    form.querySelector("input").focus();
  }

  return el("div", { class: "stack" }, problem, editor, list);
}

function fields(policy, agents) {
  const input = (name, attributes) => el("input", { name, value: [policy[name] ?? ""].flat().join(", "), required: true, autocomplete: "off", ...attributes });
  const text = (name) => el("textarea", { name, rows: 1 + (policy[name]?.includes("\n") ? 3 : 0), spellcheck: "false" }, policy[name]);
  const menu = (name, options) => select(name, options, policy[name]);
  const box = (name, value, checked, attributes) => el("label", null, el("input", { type: "checkbox", name, value, checked, ...attributes }), ` ${value}`);
  const wide = (node) => (node.classList.add("wide"), node);
  const each = el("fieldset", { disabled: policy.agents === null }, agents.map((agent) => box("agents", agent, Boolean(policy.agents?.includes(agent)))));
  const global = box("global", "Every agent (global)", policy.agents === null, { onchange: (event) => (each.disabled = event.target.checked) });
  const decisions = ["approve", "edit", "respond"].map((decision) => box("decisions", decision, policy.decisions.includes(decision)));
  return [
    field("Name", input("name")),
    field("Tools", input("tools"), "Names or patterns, such as pay, send_*"),
    field("Severity", menu("severity", SEVERITIES)),
    field("Enforcement", menu("enforcement", [["enforce", "enforce: needs approval"], ["observe", "observe: only record"], "disabled"])),
    wide(field("Only when", text("when"), "A CEL condition, such as args.amount > 1000. Empty matches every call.")),
    field("Goes first to", menu("routing", [["delegated", "the approvers"], ["self", "the requester"]])),
    field("Approvers’ role", input("role", { required: false, placeholder: "general queue" })),
    field("Approvals needed", input("approvals", { type: "number", min: 1 })),
    field("Time for approvers", input("timeout"), "Such as 30m, 2h or 1d"),
    field("Time for the requester", input("inline_timeout"), "If it goes to them first"),
    wide(field("Prompt", text("confirmation"))),
    wide(field("Message while waiting", text("waiting_message"))),
    el("fieldset", { class: "wide" }, el("legend", null, "Decisions beside reject"), decisions),
    el("fieldset", { class: "wide" }, el("legend", null, "Agents"), global, each),
  ];
}

function read(form, old) {
  const data = new FormData(form);
  const trimmed = (name) => data.get(name).trim();
  // What was not touched goes back as it came, so that saving rewrites only what changed.
  const words = (name) => (trimmed(name) === (old[name] ?? "").trim() ? old[name] : trimmed(name) || null);
  const chosen = [...data.getAll("decisions"), "reject"];
  const same = chosen.every((decision) => decision === "reject" || old.decisions.includes(decision)) && old.decisions.every((decision) => chosen.includes(decision));
  const names = ["name", "when", "severity", "enforcement", "routing", "role", "timeout", "inline_timeout", "confirmation", "waiting_message"];
  return {
    ...Object.fromEntries(names.map((name) => [name, words(name)]).filter(([, value]) => value !== null)),
    tools: trimmed("tools") === old.tools.join(", ") ? old.tools : trimmed("tools").split(/[\s,;]+/).filter(Boolean),
    approvals: Number(data.get("approvals")),
    decisions: same ? old.decisions : chosen,
    agents: data.has("global") ? null : data.getAll("agents"),
  };
}
