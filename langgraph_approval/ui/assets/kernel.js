// A notebook widget's line to Python. See widget.py for the other end.

import { el } from "./dom.js";

const PATIENCE_MS = 5000;
const WATCH_MS = 2000;

/** Mounts a widget's frame. `call` rejects with Python's message; `run` shows that message in `problem` instead. */
export function connect(model, host, label) {
  const silence = el("p", { class: "lga-notice", role: "status", hidden: true }, "The kernel is not answering. Wait for the running cell, or run this cell again if the kernel restarted.");
  const problem = el("p", { class: "lga-problem", role: "alert" });
  // The attribute keeps JupyterLab's one-key shortcuts away from what is typed here.
  const root = el("section", { class: "lga lga-widget", "aria-label": label, "data-lm-suppress-shortcuts": "true" }, silence);
  const waiting = new Map();
  host.append(root);

  model.on("msg:custom", ({ id, done, error }) => {
    const call = waiting.get(id);
    if (!call) return; // Another view's.
    clearTimeout(call.timer);
    silence.hidden = true;
    if (done && waiting.delete(id)) error ? call.reject(new Error(error)) : call.resolve();
  });

  const call = (action, args = {}) =>
    new Promise((resolve, reject) => {
      const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
      waiting.set(id, { resolve, reject, timer: setTimeout(() => (silence.hidden = false), PATIENCE_MS) });
      model.send({ id, action, args });
    });
  const run = (action, args) =>
    call(action, args).then(
      () => (problem.textContent = ""),
      (error) => (problem.textContent = error.message),
    );

  // The page asks, so nothing polls once the widget is gone.
  const timer = setInterval(() => model.get("status").watch && !waiting.size && run("refresh"), WATCH_MS);
  run("refresh");
  return { root, problem, call, run, close: () => clearInterval(timer) };
}

/** Calls `draw` with a synced value, now and whenever it changes. */
export function follow(model, name, draw) {
  model.on(`change:${name}`, () => draw(model.get(name)));
  draw(model.get(name));
}
