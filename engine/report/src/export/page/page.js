"use strict";

const SEARCH = "input[type=search]";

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
  heading.closest(".sheet").scrollTop = 0;
}

// A name matches if it has the text as it is, or else as a regular expression.
function matcher(text) {
  const hasText = (name) => name.toLowerCase().includes(text.toLowerCase());
  try {
    const pattern = new RegExp(text, "i");
    return { isPattern: true, matches: (name) => hasText(name) || pattern.test(name) };
  } catch {
    return { isPattern: false, matches: hasText };
  }
}

// A frame's title has its amounts after its name.
const AMOUNTS = /\u2060? \([^(]*\)$/;

// inferno's own search sees only what is zoomed into, so its share is wrong after a reset.
function highlight(flame, matches) {
  const spans = [];
  for (const group of flame.frames.children) {
    const box = group.querySelector("rect");
    flame.orig_load(box, "fill");
    if (group.style.visibility || !matches?.(flame.g_to_text(group).replace(AMOUNTS, ""))) continue;
    flame.orig_save(box, "fill");
    box.setAttribute("fill", "rgb(240,140,255)");
    const start = Number(box.getAttribute("fg:x"));
    spans.push([start, start + Number(box.getAttribute("fg:w"))]);
  }
  let [covered, reached] = [0, 0];
  for (const [start, end] of spans.sort((a, b) => a[0] - b[0])) {
    covered += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  flame.matchedtxt.classList.toggle("hide", spans.length === 0);
  flame.matchedtxt.textContent = `Matched: ${((100 * covered) / flame.total_samples).toFixed(1)}%`;
  return spans.length;
}

function search(input) {
  const { isPattern, matches } = matcher(input.value);
  const rows = Array.from(input.parentNode.querySelectorAll(".sheet tbody tr"));
  for (const row of rows) row.hidden = !matches(row.cells[0].textContent);
  const flame = input.parentNode.querySelector("iframe")?.contentWindow;
  const frames = flame?.matchedtxt ? highlight(flame, input.value ? matches : null) : 0;
  const found = rows.filter((row) => !row.hidden).length;
  const nothing = isPattern ? "Nothing matches." : "Nothing has this text, and it is no regular expression.";
  input.nextElementSibling.value = !input.value ? "" : found + frames > 0 ? `${found} of ${rows.length} rows` : nothing;
}

const UNITS = { nanoseconds: ["ns", "us", "ms", "s"], bytes: ["B", "kB", "MB", "GB", "TB"], microjoules: ["uJ", "mJ", "J", "kJ"] };

function inFittingUnit(count, unit) {
  const power = Math.min(Math.floor(Math.log10(Math.max(count, 1)) / 3), UNITS[unit].length - 1);
  return `${Number((count / 1000 ** power).toPrecision(4))} ${UNITS[unit][power]}`;
}

// inferno counts in the smallest unit.
function withFittingUnit(amounts) {
  const fit = (_, digits, unit) => inFittingUnit(Number(digits.replaceAll(",", "")), unit);
  return amounts.replace(/([\d,]+) (nanoseconds|bytes|microjoules)/, fit);
}

// A flame graph measures its text, so it is loaded once it can be seen.
function showFlame(details) {
  const frame = details.querySelector("iframe");
  if (!details.open || !frame || frame.srcdoc) return;
  frame.onload = () => {
    const input = details.querySelector(SEARCH);
    frame.height = frame.contentDocument.querySelector("svg").getAttribute("height");
    frame.contentWindow.search_prompt = () => input.focus();
    for (const title of frame.contentDocument.querySelectorAll("#frames title")) {
      title.textContent = title.textContent.replace(AMOUNTS, withFittingUnit);
    }
    search(input);
    frame.dispatchEvent(new Event("drawn"));
  };
  frame.srcdoc = frame.dataset.page;
}

// After Back, the browser puts the text of a search into its box again.
onpageshow = () => setTimeout(() => document.querySelectorAll(SEARCH).forEach(search));
for (const heading of document.querySelectorAll(".sheet th")) heading.onclick = () => sortBy(heading);
for (const input of document.querySelectorAll(SEARCH)) input.oninput = () => search(input);
for (const details of document.querySelectorAll("details")) {
  details.ontoggle = () => showFlame(details);
  showFlame(details);
}
