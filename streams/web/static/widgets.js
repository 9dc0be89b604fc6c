// Pieces of the page. Every string becomes a text node, so no name is ever read as markup.

const byId = (id) => document.getElementById(id);

// Control and direction characters would hide or reorder the text around them.
const spelled = (text) => text.replace(/[\p{Cf}\0-\t\v-\x1f\x7f-\x9f]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  const shown = children.flat(Infinity).filter(Boolean);
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : spelled(String(child)))));
  return element;
}

const h = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const s = (tag, attributes, ...children) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const fill = (id, ...children) => filled(byId(id), {}, children);

const badge = (word) => h("span", { class: "badge", "data-word": word }, word);
const faint = (...text) => h("p", { class: "faint" }, text);
const prose = (reason) => reason.split(/`([^`]+)`/).map((part, number) => (number % 2 ? h("code", {}, part) : part));
const card = (id, title, ...body) => h("section", { id, class: "card" }, h("h2", {}, title), body);
const jump = (id, ...text) => h("button", { class: "plain", click: () => byId(id).scrollIntoView() }, text);

// Each row is {label, value, text, tone}.
function bars(rows) {
  const most = Math.max(...rows.map((row) => row.value)) || 1;
  return h("div", { class: "bars" }, rows.map((row) => {
    const bar = h("div", { class: `bar ${row.tone ?? ""}` });
    bar.style.width = `${(100 * row.value) / most}%`;
    return [h("span", {}, row.label), bar, h("span", {}, row.text)];
  }));
}

// Where each list stands, so that new data does not move the reader.
const firstRows = new Map();

// Draws only the rows in view, however many there are.
function paged(name, rows, size, draw) {
  const holder = h("div", {});
  function show(wanted) {
    const first = Math.max(Math.min(wanted, Math.floor((rows.length - 1) / size) * size), 0);
    const last = Math.min(first + size, rows.length);
    const turn = (label, to, disabled) => h("button", { disabled, click: () => show(to) }, label);
    firstRows.set(name, first);
    filled(holder, {}, [draw(rows.slice(first, last)), rows.length > size && h("div", { class: "heading pager" },
      faint(`${figure(first + 1)}–${figure(last)} of ${figure(rows.length)}`),
      turn("Previous", first - size, first === 0), turn("Next", last, last === rows.length))]);
  }
  show(firstRows.get(name) ?? 0);
  return holder;
}

// Each column is {label, kind, cell(row)}, and may have a `head` in place of its label.
function table(name, columns, rows, { size = 15, click } = {}) {
  return rows.length > 0 && paged(name, rows, size, (shown) => h("table", {},
    h("thead", {}, h("tr", {}, columns.map((it) => h("th", { class: it.kind, "aria-sort": it.order }, it.head?.() ?? it.label)))),
    h("tbody", {}, shown.map((row) => h("tr", { click: click && (() => click(row)) },
      columns.map((it) => h("td", { class: it.kind, "data-label": it.label }, it.cell(row))))))));
}

const unfolded = new Set();

function folded(name, summary, ...body) {
  const toggle = (event) => (event.target.open ? unfolded.add(name) : unfolded.delete(name));
  return h("details", { open: unfolded.has(name), toggle }, h("summary", {}, summary), body);
}

function copyButton(label, text) {
  return h("button", {
    async click({ target }) {
      // The clipboard interface exists only on HTTPS, localhost and files.
      if (navigator.clipboard) await navigator.clipboard.writeText(text);
      else {
        document.addEventListener("copy", (event) => { event.clipboardData.setData("text/plain", text); event.preventDefault(); }, { once: true });
        document.execCommand("copy");
      }
      target.textContent = "Copied";
      setTimeout(() => (target.textContent = label), 1500);
    },
  }, label);
}
