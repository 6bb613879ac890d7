// The console's frame: signing in, and the choice of view. The address holds the view, so a link survives a sign-in.

import { agentsView } from "./agents.js";
import { api } from "./api.js";
import { auditView } from "./audit.js";
import { button, el, fill } from "./dom.js";
import { alertLine, field } from "./parts.js";
import { policiesView } from "./policies.js";
import { queueView } from "./queue.js";

const VIEWS = [
  { name: "queue", label: "Queue", draw: queueView },
  { name: "audit", label: "Audit", draw: auditView, needs: "audit" },
  { name: "agents", label: "Agents", draw: agentsView, needs: "settings" },
  { name: "policies", label: "Policies", draw: policiesView, needs: "settings" },
];

const brand = () => el("h1", null, el("img", { src: "icon.svg", alt: "" }), "Approvals");

async function start() {
  try {
    show(await api("session"));
  } catch (error) {
    signIn([401, 403].includes(error.status) ? "" : error.message);
  }
}

function show(session) {
  const views = VIEWS.filter(({ needs }) => !needs || session[needs]);
  const current = views.find(({ name }) => name === new URLSearchParams(location.search).get("view")) ?? views[0];
  const link = ({ name, label }) => el("a", { href: name === "queue" ? "./" : `?view=${name}`, "aria-current": name === current.name && "page" }, label);
  const signOut = () => api("session", { method: "DELETE" }).finally(() => location.assign("./"));
  document.title = `${current.label} · Approvals`;
  fill(
    document.body,
    el(
      "header",
      { class: "top" },
      brand(),
      el("nav", { "aria-label": "Views" }, views.map(link)),
      el("span", { class: "lga-space" }),
      el("span", { class: "who" }, el("b", null, session.name), " ", el("small", null, session.roles.join(", ") || "no roles")),
      session.can_sign_out && button("Sign out", signOut),
    ),
    el("main", null, current.draw(session)),
  );
}

function signIn(message) {
  const problem = fill(alertLine(), message);
  const token = el("input", { type: "password", required: true, autocomplete: "current-password" });
  async function onsubmit(event) {
    event.preventDefault();
    try {
      const given = token.value.trim().replace(/^Bearer\s+/i, "");
      if (!/^[ -~]+$/.test(given)) throw new Error("A token holds only plain ASCII characters. Copy it again.");
      await api("session", { method: "POST", token: given });
      show(await api("session").catch(() => Promise.reject(new Error("The browser did not keep the session. Allow cookies for this site."))));
    } catch (error) {
      problem.textContent = [401, 403].includes(error.status) ? "The server does not accept this token." : error.message;
    }
  }
  document.title = "Sign in · Approvals";
  const form = el(
    "form",
    { class: "panel sign-in", onsubmit },
    brand(),
    field("Access token", token, "The one that you use with this server's API."),
    problem,
    el("button", { class: "lga-primary" }, "Sign in"),
  );
  fill(document.body, el("main", null, form));
  token.focus();
}

addEventListener("signed-out", () => document.querySelector(".sign-in") || signIn("Your session has ended. Sign in again."));
start();
