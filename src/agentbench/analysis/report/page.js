// Filters the grid and draws a trial on demand. Data enters the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const grid = byId("grid");
const dialog = byId("trial");
const rows = [...grid.tBodies[0].rows];
const firstRows = Number(grid.tBodies[0].dataset.first);
let limit = firstRows;
let details; // Parsed when the first trial is opened.
let current; // The one mark that Tab stops at.

function element(name, className, ...children) {
  const made = Object.assign(document.createElement(name), { className });
  made.append(...children);
  return made;
}

function filter() {
  const text = byId("search").value.trim().toLowerCase();
  const kind = byId("kind").value;
  let count = 0;
  for (const row of rows) {
    const task = row.cells[0].textContent.toLowerCase();
    row.hidden = !(task.includes(text) && row.dataset.kinds.includes(kind));
    row.classList.toggle("later", !row.hidden && ++count > limit);
  }
  const [matching, total] = [count, rows.length].map((number) => number.toLocaleString("en"));
  byId("count").textContent = count < rows.length ? `${matching} of ${total} tasks` : "";
  byId("more").hidden = count <= limit;
  byId("more").textContent = `Show more (${(count - limit).toLocaleString("en")} left)`;
  if (!current || current.closest("[hidden], .later")) select(marks()[0]);
}

function marks() {
  return [...grid.querySelectorAll("tr:not([hidden]) button")];
}

function select(mark) {
  if (!mark) return;
  if (current) current.tabIndex = -1;
  current = mark;
  mark.tabIndex = 0;
  if (mark.closest(".later")) {
    limit = rows.filter((row) => !row.hidden).indexOf(mark.closest("tr")) + firstRows;
    filter();
  }
}

function beside(mark, step) {
  const all = marks();
  return all[all.indexOf(mark) + step];
}

function inColumn(mark, step) {
  const cell = mark.parentElement;
  const cells = rows.filter((row) => !row.hidden).map((row) => row.cells[cell.cellIndex]);
  const filled = cells.filter((other) => other.querySelector("button"));
  const next = filled[filled.indexOf(cell) + step];
  return next?.children[[...cell.children].indexOf(mark)] ?? next?.lastChild;
}

function patchLine(line) {
  const kinds = { file: /^(diff |--- |\+\+\+ )/, added: /^\+/, removed: /^-/, hunk: /^@@/ };
  const kind = Object.keys(kinds).find((name) => kinds[name].test(line));
  return element("span", kind ?? "", line);
}

function show(mark) {
  if (!mark) return;
  select(mark);
  details ??= JSON.parse(byId("details").textContent);
  const { facts, texts, remark } = details[mark.id.replace("trial-", "")];
  const [verdict, attempt] = mark.getAttribute("aria-label").split(", ");
  const column = grid.tHead.rows[0].cells[mark.parentElement.cellIndex];
  byId("trial-title").replaceChildren(
    element("span", mark.className, `${mark.textContent} ${verdict}`),
    " ",
    mark.closest("tr").cells[0].textContent,
  );
  byId("trial-run").textContent = `${column.dataset.label} · ${attempt}`;
  const pairs = Object.entries(facts).flatMap(([name, text]) => [
    element("dt", "", name),
    element("dd", "", text),
  ]);
  const body = byId("trial-body");
  body.replaceChildren(element("dl", "", ...pairs), element("p", "quiet", remark));
  for (const [name, text] of Object.entries(texts)) {
    const lines = name === "Patch" ? text.split(/(?<=\n)/).map(patchLine) : [text];
    body.append(element("h3", "", name), element("pre", "", ...lines));
  }
  byId("previous").setAttribute("aria-disabled", !beside(mark, -1));
  byId("next").setAttribute("aria-disabled", !beside(mark, 1));
  if (!dialog.open) dialog.showModal();
  body.scrollTop = 0;
  history.replaceState(null, "", `#${mark.id}`);
}

function followLink() {
  if (/^#trial-\d+$/.test(location.hash)) show(byId(location.hash.slice(1)));
}

grid.addEventListener("click", (event) => show(event.target.closest("button")));
grid.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  select((/Up|Down/.test(event.key) ? inColumn : beside)(current, step));
  current.focus();
});
byId("search").addEventListener("input", filter);
byId("kind").addEventListener("change", filter);
byId("more").addEventListener("click", () => {
  limit += 5 * firstRows;
  filter();
});
byId("previous").addEventListener("click", () => show(beside(current, -1)));
byId("next").addEventListener("click", () => show(beside(current, 1)));
byId("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
dialog.addEventListener("close", () => {
  if (dialog.open) return; // It was opened again before this event came.
  history.replaceState(null, "", location.href.split("#")[0]);
  current.focus();
});
addEventListener("hashchange", followLink);
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  const toggle = (open) => closed.forEach((one) => (one.open = open));
  toggle(true);
  addEventListener("afterprint", () => toggle(false), { once: true });
});

filter();
followLink();
