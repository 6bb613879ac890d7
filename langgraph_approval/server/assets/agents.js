// One agent's tool settings, and the policies that apply to it.

import { address } from "./api.js";
import { button, el, fill } from "./dom.js";
import { alertLine, field, panel, row, select, severityTag, table } from "./parts.js";
import { approvalOf, matchOf, scopeOf, settingsOf } from "./settings.js";
import { renderTools } from "./tools.js";

export function agentsView() {
  const agent = new URLSearchParams(location.search).get("agent");
  const [problem, policyProblem] = [alertLine(), alertLine()];
  const [choice, policies] = [el("div", { class: "agent-choice" }), el("div")];
  const settings = settingsOf(agent, problem, show);
  const tools = renderTools([], ({ type, tool, server, name_on_server, state }) =>
    type === "tool" ? settings.change("PUT", "tool", { tool: name_on_server ?? tool, server, state }) : settings.change("PUT", "server", { server, state }),
  );

  function show(view) {
    const menu = select("agent", [["", "All agents (shared rules)"], ...view.agents], agent ?? "");
    menu.onchange = () => location.assign(address("./", { view: "agents", agent: menu.value }));
    fill(choice, field("Agent", menu, !view.agents.length && "To set agents apart, list them under “agents” in the rules."));
    const rows = view.policies.filter((policy) => agent || policy.agents === null).map(policyRow);
    fill(policies, rows.length ? table("Policies", ["Policy", "Calls", "Approval", "Enforcement", "Applies"], rows) : el("p", { class: "empty" }, "No policies."));
    tools.update(view.tool_groups);
  }

  function policyRow(policy) {
    const attached = policy.agents?.includes(agent);
    const verb = attached ? "Detach" : "Attach";
    async function flip() {
      policyProblem.textContent = "";
      await settings.change("PUT", "attachment", { policy: policy.name, attached: !attached }).catch((error) => (policyProblem.textContent = error.message));
      policies.querySelector(`[data-policy="${CSS.escape(policy.name)}"]`)?.focus();
    }
    const control = [attached ? "attached" : el("span", { class: "none" }, "not attached"), button(verb, flip, { "aria-label": `${verb} ${policy.name}`, "data-policy": policy.name })];
    const name = [el("b", null, policy.name), " ", severityTag(policy.severity)];
    return row(name, matchOf(policy), approvalOf(policy), policy.enforcement, policy.agents === null ? scopeOf(policy) : el("span", { class: "lga-row" }, control));
  }

  return el("div", { class: "stack" }, choice, problem, panel(agent ? "Policies" : "Global policies", null, policyProblem, policies), panel("Tools", null, tools));
}
