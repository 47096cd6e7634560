"use strict";

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const isText = heading.classList.contains("text");
  const wasAscending = heading.ariaSort ? heading.ariaSort === "ascending" : !isText;
  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    return isText ? cell.textContent : Number(cell.dataset.value ?? -Number.MAX_VALUE);
  };
  const rows = Array.from(body.rows, (row) => [key(row), row]);
  rows.sort(([a], [b]) => ((a > b) - (a < b)) * (wasAscending ? -1 : 1));
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = wasAscending ? "descending" : "ascending";
  body.replaceChildren(...rows.map(([, row]) => row));
}

function search(input) {
  let pattern;
  try {
    pattern = new RegExp(input.value);
    input.setCustomValidity("");
  } catch {
    return input.setCustomValidity("This is not a regular expression yet.");
  }
  for (const row of input.parentNode.querySelectorAll("tbody tr")) {
    row.hidden = !pattern.test(row.cells[0].textContent);
  }
  // While the flame graph has a search, its prompt only ends that.
  const flame = input.parentNode.querySelector("iframe")?.contentWindow;
  if (flame?.searching) flame.search_prompt();
  // Its titles have the amounts after the names.
  if (flame?.g_to_text) flame.g_to_func = (group) => flame.g_to_text(group).replace(/\u2060? \([^(]*\)$/, "");
  if (input.value) flame?.search?.(input.value);
}

// A flame graph measures its text, so it is loaded once it can be seen.
function showFlame(details) {
  const frame = details.querySelector("iframe");
  if (!details.open || !frame || frame.srcdoc) return;
  frame.onload = () => (frame.height = frame.contentDocument.querySelector("svg").getAttribute("height"));
  frame.srcdoc = frame.dataset.page;
}

for (const heading of document.querySelectorAll(".sheet th")) heading.onclick = () => sortBy(heading);
for (const input of document.querySelectorAll("input")) input.oninput = () => search(input);
for (const details of document.querySelectorAll("details")) {
  details.ontoggle = () => showFlame(details);
  showFlame(details);
}
