// What the two admin views share: the settings as last seen, and changes that name that revision.

import { api } from "./api.js";
import { el } from "./dom.js";

export function settingsOf(agent, problem, show) {
  const settings = { current: null, change };
  const take = (newer) => {
    settings.current = newer;
    problem.textContent = newer.problems.map((text) => `These rules are not in force. ${text}`).join("\n");
    show(newer);
  };
  const load = () => api("settings", { params: { agent } }).then(take, (error) => (problem.textContent = error.message));

  async function change(method, path, body, revision = settings.current.revision) {
    try {
      take(await api(`settings/${path}`, { method, body, params: { agent, revision } }));
    } catch (error) {
      if (error.status === 409) {
        await load();
        error.message += " The page now shows their changes. Check them, then try again.";
      }
      throw error;
    }
  }

  load();
  return settings;
}

export function scopeOf({ agents }) {
  return agents === null ? el("span", { class: "lga-tag" }, "global") : agents.join(", ") || el("span", { class: "none" }, "no agent");
}

export const matchOf = ({ tools, when }) => [el("code", null, tools.join(", ")), when && el("div", null, el("small", null, "when "), el("code", null, when))];

export function approvalOf({ routing, role, approvals, timeout }) {
  const approvers = `${approvals > 1 ? `${approvals} from ` : ""}${role ?? "general queue"}`;
  return `${routing === "self" ? "requester, else " : ""}${approvers}, within ${timeout}`;
}
