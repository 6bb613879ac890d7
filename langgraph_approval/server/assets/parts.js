// Small elements that several views use.

import { el } from "./dom.js";

export const SEVERITIES = ["critical", "high", "medium", "low"];

export const alertLine = () => el("p", { class: "lga-problem", role: "alert" });

export const severityTag = (severity) => severity && el("span", { class: "lga-severity", "data-level": severity }, severity);

export const field = (label, control, hint) =>
  el("label", { class: "field" }, el("span", null, label), control, hint && el("small", null, hint));

/** `options` holds words, or pairs of a value and its label. */
export function select(name, options, chosen) {
  const option = ([value, label = value]) => el("option", { value, selected: value === chosen }, label);
  return el("select", { name }, options.map((each) => option([each].flat())));
}

export function filterBar(onChange, ...fields) {
  const onsubmit = (event) => event.preventDefault();
  const form = el("form", { class: "filters", role: "search", onsubmit, onchange: () => onChange() }, fields);
  form.values = () => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
  return form;
}

export const textFilter = (label, name) => field(label, el("input", { name, placeholder: "any", autocomplete: "off" }));

export const severityFilter = () => field("Severity", select("severity", [["", "any"], ...SEVERITIES]));

export function table(label, headings, rows) {
  const head = el("thead", null, el("tr", null, headings.map((heading) => el("th", { scope: "col" }, heading))));
  return el("div", { class: "scroll" }, el("table", { "aria-label": label }, head, el("tbody", null, rows)));
}

export const row = (...cells) => el("tr", null, cells.map((cell) => el("td", null, cell)));

export const panel = (title, aside, ...children) =>
  el("section", { class: "panel", "aria-label": title }, el("header", null, el("h2", null, title), el("span", { class: "lga-space" }), aside), children);
