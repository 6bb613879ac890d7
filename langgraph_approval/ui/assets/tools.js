// The three-state tool settings, grouped by server. Needs card.css, and dom.js beside this file.
//
//   const list = renderTools(groups, onChange);    an HTMLElement
//   list.update(groups);                           newer data; keeps the filter, the open groups and the focus
//
// `groups` is what langgraph_approval.ui.tool_list.tool_groups() returns.
//
// `onChange(change)` returns a promise. The list shows only what it was given, so call `update` once a change is
// saved. If the promise rejects, the list shows the error's message. Without `onChange` the list is read-only.
//
//   {type: "tool", tool, server, name_on_server, state}    state: "allow", "ask", "disabled", or null to unset it
//   {type: "default", server, state}                       the same states
//   {type: "connect" | "disconnect", server}               whichever a group's `status.action` names

import { button, counted, el, fill } from "./dom.js";

const STATES = { allow: "Allow", ask: "Ask", disabled: "Disabled" };
const PAGE = 50;

export function renderTools(groups, onChange) {
  const problem = el("p", { class: "lga-problem", role: "alert" });
  const filter = el("input", { type: "search", placeholder: "Filter tools", "aria-label": "Filter tools", oninput: draw });
  const body = el("div");
  const root = el("section", { class: "lga lga-tools", "aria-label": "Tool settings" }, filter, problem, body);
  const shown = new Map(); // How many rows each group shows.
  const debugging = new Set();

  async function change(what) {
    if (root.ariaBusy === "true") return;
    root.ariaBusy = "true";
    problem.textContent = "";
    try {
      await onChange(what);
    } catch (error) {
      problem.textContent = error?.message ?? String(error);
    }
    root.ariaBusy = "false";
  }

  const control = (label, id, act, attributes) => button(label, act, { "data-id": JSON.stringify(id), ...attributes });

  function toggle(label, current, own, what, locked) {
    const choice = (text, state, attributes) =>
      control(text, [label, state], () => change({ ...what, state }), { disabled: !onChange || locked, ...attributes });
    const choices = Object.entries(STATES).map(([state, text]) =>
      choice(text, state, { "aria-pressed": String(state === current), "data-state": state }),
    );
    return el(
      "div",
      { class: "lga-row", role: "group", "aria-label": label },
      own && onChange && choice("Reset", null, { class: "lga-link" }),
      el("span", { class: "lga-toggle" }, choices),
    );
  }

  function toolRow(group, tool) {
    const what = { type: "tool", tool: tool.name, server: group.server, name_on_server: tool.name_on_server };
    return el(
      "li",
      null,
      el("div", null, el("code", null, tool.label), tool.tags.map((tag) => el("span", { class: "lga-tag" }, tag)), el("small", null, tool.reason)),
      toggle(`State of ${tool.label}`, tool.state, tool.own, what, !group.enabled),
    );
  }

  function connection({ server, label, status }) {
    const type = status.action;
    const text = { connect: "Connect", disconnect: "Disconnect" }[type];
    return [
      el("span", { class: "lga-tag", "data-status": status.state }, status.state.replace("auth_required", "sign-in needed")),
      onChange && text && control(text, [server, "link"], () => change({ type, server }), { "aria-label": `${text} ${label}` }),
    ];
  }

  function debugInformation({ server, status }) {
    const ontoggle = (event) => debugging[event.target.open ? "add" : "delete"](server);
    const lines = Object.entries(status.debug).map(([name, value]) => `${name}: ${value}`);
    return el("details", { open: debugging.has(server), ontoggle }, el("summary", null, "Debug information"), el("pre", null, lines.join("\n")));
  }

  function groupSection(group, wanted) {
    const { server, label, status } = group;
    const tools = group.tools.filter((tool) => `${label} ${tool.label}`.toLowerCase().includes(wanted));
    if (wanted && !tools.length) return null;
    const limit = shown.get(server) ?? Math.max(5, Math.min(PAGE, Math.floor((4 * PAGE) / groups.length)));
    const more = () => (shown.set(server, limit + 4 * PAGE), draw());
    return el(
      "section",
      { class: "lga-group", "aria-label": label },
      el(
        "header",
        null,
        el("h3", null, label),
        el("small", null, counted(group.tools.length, "tool")),
        status && connection(group),
        el("span", { class: "lga-space" }),
        server !== null && [el("small", null, "Default"), toggle(`Default of ${label}`, group.default, group.default, { type: "default", server })],
      ),
      status?.error && el("p", { class: "lga-problem" }, status.error),
      /^https?:\/\//.test(status?.sign_in_url) && el("p", null, el("a", { href: status.sign_in_url, target: "_blank", rel: "noopener noreferrer" }, `Sign in to ${label}`)),
      status && debugInformation(group),
      el("ul", null, tools.slice(0, limit).map((tool) => toolRow(group, tool))),
      tools.length > limit && control(`Show more (${counted(tools.length - limit, "tool")} left)`, [server, "more"], more, { class: "lga-link" }),
    );
  }

  function draw() {
    const focused = body.querySelector(":focus")?.dataset.id;
    const sections = groups.map((group) => groupSection(group, filter.value.trim().toLowerCase())).filter(Boolean);
    fill(body, sections.length ? sections : el("p", { class: "lga-muted" }, groups.length ? "No tool matches." : "No tools yet."));
    if (focused) (body.querySelector(`[data-id="${CSS.escape(focused)}"]`) ?? filter).focus({ preventScroll: true });
  }

  root.update = (newer) => {
    groups = newer;
    draw();
  };
  draw();
  return root;
}
