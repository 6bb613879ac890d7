// Audit and governance: what happened over time, under each policy, and event by event.

import { address, api, latest } from "./api.js";
import { chart, legend } from "./chart.js";
import { button, counted, el, fill, folded } from "./dom.js";
import { alertLine, field, filterBar, panel, row, select, severityFilter, severityTag, table, textFilter } from "./parts.js";

const [HOUR, DAY] = [3600, 86400];
const PERIODS = {
  "Last hour": [HOUR, 120],
  "Last 24 hours": [DAY, HOUR],
  "Last 7 days": [7 * DAY, 6 * HOUR],
  "Last 30 days": [30 * DAY, DAY],
  "Last year": [365 * DAY, 7 * DAY],
};
const KINDS = ["asked", "escalated", "decided", "expired", "withdrawn", "observed", "granted", "full_access", "refused", "ran", "failed"];
const CHARTED = ["asked", "observed", "refused", "expired"];
const COUNTED = { asked: "Asked", approve: "Approved", edit: "Edited", reject: "Rejected", escalated: "Escalated", expired: "Expired" };
const named = (kind) => (kind === "observed" ? "would have stopped" : kind.replace("_", " "));

export function auditView() {
  const problem = alertLine();
  const [overTime, byPolicy, events] = [el("div"), el("div"), el("div")];
  const filters = filterBar(
    load,
    field("Period", select("period", Object.keys(PERIODS), "Last 24 hours")),
    field("Event", select("kind", [["", "any"], ...KINDS.map((kind) => [kind, named(kind)])])),
    severityFilter(),
    textFilter("Agent", "agent"),
    textFilter("Tool", "tool"),
    textFilter("Policy", "policy"),
    textFilter("Person", "person"),
  );
  const loaders = [
    latest(({ params, step }) => api("audit/timeline", { params: { ...params, step } }), showChart, problem),
    latest(({ params }) => api("audit/summary", { params }), showSummary, problem),
    latest(({ params }) => page(params), showEvents, problem),
  ];

  function load() {
    const { period, ...chosen } = filters.values();
    const [length, step] = PERIODS[period];
    const since = Math.floor((Date.now() / 1000 - length) / step) * step * 1000;
    problem.textContent = "";
    for (const loader of loaders) loader({ params: { ...chosen, since: new Date(since).toISOString() }, since, step });
  }

  function showChart(counts, { params, since, step }) {
    const series = (params.kind ? [params.kind] : CHARTED).map((kind) => ({ kind, label: named(kind) }));
    fill(overTime, panel("Over time", legend(series), chart(counts, series, since, step)));
  }

  function showSummary(summary) {
    const only = (policy, kind) => () => {
      [filters.elements.policy.value, filters.elements.kind.value] = [policy, kind];
      load();
    };
    const number = (count) => (count ? count.toLocaleString("en") : el("span", { class: "none" }, "0"));
    const rows = Object.entries(summary).map(([policy, counts]) =>
      row(
        button(policy, only(policy, ""), { class: "lga-link" }),
        ...Object.keys(COUNTED).map((key) => number(counts[key])),
        counts.observed
          ? button(number(counts.observed), only(policy, "observed"), { class: "lga-link", "aria-label": `Show ${counted(counts.observed, "call")} that ${policy} would have stopped` })
          : number(0),
      ),
    );
    const body = table("Counts by policy", ["Policy", ...Object.values(COUNTED), "Would have stopped"], rows);
    body.classList.add("numbers");
    fill(byPolicy, panel("By policy", null, rows.length ? body : el("p", { class: "empty" }, "No policy matched a call.")));
  }

  const page = (params, after) => api("audit/events", { params: { ...params, after, text: true } });

  function showEvents(first, { params }) {
    const body = table("Audit events", ["Time", "Event", "Tool", "Agent", "Policy", "Requester", "Details"], []);
    const more = el("div", { class: "more" });
    const append = ({ events, next }) => {
      body.querySelector("tbody").append(...events.map(eventRow));
      const older = latest(() => page(params, next), append, problem);
      fill(more, next && button("Show older", () => older()));
    };
    append(first);
    const download = (format, label) => el("a", { href: address("api/audit/export", { ...params, format }), download: true }, label);
    const downloads = [el("small", null, "Export"), download("csv", "CSV"), download("jsonl", "JSON Lines")];
    fill(events, panel("Events", downloads, first.events.length ? body : el("p", { class: "empty" }, "No event matches."), more));
  }

  load();
  return el("div", { class: "stack" }, filters, problem, overTime, byPolicy, events);
}

const TIME = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

function eventRow(event) {
  const what = event.decision ? `${event.decision}${event.by ? ` by ${event.by}` : ""}` : named(event.kind);
  const inLedger = event.request_id && event.policies && event.kind !== "observed";
  return row(
    el("time", { datetime: event.at }, TIME.format(new Date(event.at))),
    el("span", { class: "kind", "data-kind": event.kind }, what),
    el("code", null, inLedger ? el("a", { href: address("./", { request: event.request_id }) }, event.tool) : event.tool),
    event.agent,
    [event.policies, " ", severityTag(event.severity)],
    event.requester,
    [
      event.args && el("code", null, folded([event.args], 2)),
      event.truncated && el("small", null, "The arguments were cut to fit the audit trail. "),
      event.reason && el("small", null, event.reason),
    ],
  );
}
