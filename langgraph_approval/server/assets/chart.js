// Events over time, as stacked columns.

import { el } from "./dom.js";

export function legend(series) {
  return el("ul", { class: "legend" }, series.map(({ kind, label }) => el("li", { "data-kind": kind }, label)));
}

/** `counts` is what the timeline route returns for `step` seconds. Stretches without events get an empty column. */
export function chart(counts, series, since, step) {
  const byStart = new Map(Object.entries(counts).map(([at, kinds]) => [new Date(at).getTime(), kinds]));
  const columns = [];
  for (let at = since; at <= Math.max(Date.now(), ...byStart.keys()); at += step * 1000) {
    const parts = series.map((each) => ({ ...each, count: byStart.get(at)?.[each.kind] ?? 0 })).filter(({ count }) => count);
    columns.push({ at, parts, total: parts.reduce((sum, { count }) => sum + count, 0) });
  }
  const top = roundUp(Math.max(2, ...columns.map(({ total }) => total)));
  // Days are counted in UTC, so they are named in UTC.
  const format = step >= 86400 ? { month: "short", day: "numeric", timeZone: "UTC" } : { ...(step > 3600 && { weekday: "short" }), hour: "numeric", minute: "2-digit" };
  const when = (at) => new Date(at).toLocaleString(undefined, format);

  function column({ at, parts }) {
    const text = `${when(at)}: ${parts.map(({ count, label }) => `${count.toLocaleString("en")} ${label}`).join(", ") || "none"}`;
    const bars = parts.map(({ kind, count }) => {
      const bar = el("i", { "data-kind": kind });
      bar.style.height = `${(100 * count) / top}%`; // A style attribute would break the Content-Security-Policy.
      return bar;
    });
    return el("li", { title: text, "aria-label": text, "aria-hidden": !parts.length && "true" }, bars);
  }

  const every = Math.ceil(columns.length / 6);
  return el(
    "div",
    { class: "chart" },
    el("div", { class: "scale", "aria-hidden": "true" }, [top, top / 2, 0].map((count) => el("span", null, count.toLocaleString("en")))),
    el("ul", { class: "columns", "aria-label": "Events over time" }, columns.map(column)),
    el("div", { class: "ticks", "aria-hidden": "true" }, columns.map(({ at }, i) => el("span", null, i % every === 0 && i < columns.length - every / 2 && when(at)))),
  );
}

function roundUp(count) {
  const unit = 10 ** Math.floor(Math.log10(count));
  return unit * [2, 4, 6, 8, 10].find((factor) => factor * unit >= count);
}
