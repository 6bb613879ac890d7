// The notebook's settings panel. See settings_widget.py.

import { button, el } from "./dom.js";
import { connect, follow } from "./kernel.js";
import { renderTools } from "./tools.js";

export default {
  render({ model, el: host }) {
    const { root, problem, call, run, close } = connect(model, host, "Settings");
    const where = el("small");
    const broken = el("p", { class: "lga-problem", role: "alert" });
    const list = renderTools([], (change) => call("change", change));
    const refresh = button("Refresh", () => run("refresh"), { class: "lga-link" });
    root.append(el("header", null, el("h3", null, "Tools"), where, el("span", { class: "lga-space" }), refresh), problem, broken, list);
    follow(model, "groups", list.update);
    follow(model, "status", ({ saved, error }) => {
      where.textContent = saved ? "Changes are saved with the gate's rules." : "Changes last until the gate is made again.";
      broken.textContent = error ?? "";
    });
    return close;
  },
};
