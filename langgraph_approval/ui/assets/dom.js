// What the other modules build their elements with. Data only ever becomes text nodes and attribute values.
// The notebook joins these modules into one, so keep each import on one line and top-level names unique.

/** An element. Attributes named on* are listeners. Attributes and children that are null or false are left out. */
export function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

/** A button that ignores the second click of a double click, which may land on whatever took the first one's place. */
export function button(label, act, attributes) {
  return el("button", { type: "button", ...attributes, onclick: (event) => event.detail > 1 || act(event) }, label);
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Text as card.py sends it: pieces that are by turns ordinary text and the escapes of invisible characters. */
export function marked(pieces) {
  return pieces.map((piece, i) => (i % 2 ? el("mark", { title: "Invisible characters" }, piece) : piece));
}

/** Marked text that shows its first lines, and the rest on request. */
export function folded(pieces, lines = 8) {
  const head = [];
  let room = lines * 100;
  for (const piece of pieces) {
    const kept = piece.slice(0, room).split("\n", lines);
    head.push(kept.join("\n"));
    room -= head.at(-1).length;
    lines -= kept.length - 1;
    if (head.at(-1).length < piece.length) break;
  }
  const size = (some) => some.reduce((sum, piece) => sum + piece.length, 0);
  const hidden = size(pieces) - size(head);
  const text = el("div", { class: "lga-text" }, el("span", null, marked(head)));
  if (!hidden) return text;
  const more = `Show ${counted(hidden, "more character")}`;
  const flip = () => {
    const open = text.classList.toggle("lga-open");
    fill(text, open ? inChunks(pieces) : el("span", null, marked(head)));
    text.tabIndex = open ? 0 : -1;
    toggle.setAttribute("aria-expanded", open);
    toggle.textContent = open ? "Show less" : more;
  };
  const toggle = button(more, flip, { class: "lga-link", "aria-expanded": "false" });
  return [text, toggle];
}

// The browser lays out only the chunks that are in view, so megabytes open at once.
function inChunks(pieces) {
  const chunks = [[]];
  let size = 0;
  pieces.forEach((piece, i) => {
    for (const part of i % 2 ? marked(["", piece]) : (piece.match(/[^]{1,8000}(?:.{0,8000}\n)?/gu) ?? [])) {
      if (size > (chunks.at(-1).at(-1)?.endsWith?.("\n") ? 8000 : 16000)) size = chunks.push([]) && 0;
      chunks.at(-1).push(part);
      size += part.length ?? 50;
    }
  });
  return chunks.map((chunk) => el("div", { class: "lga-chunk" }, el("span", null, chunk)));
}
