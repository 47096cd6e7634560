
// The timeline, and the flame graph, the table and the details that follow what is chosen in it.

const MAX_TABLE_ROWS = 500;
const MAX_DETAIL_ROWS = 12;

function element(tag, text, ...children) {
  const it = Object.assign(document.createElement(tag), { textContent: text });
  it.append(...children);
  return it;
}

const timeOf = (microseconds) => inFittingUnit(1000 * microseconds, "nanoseconds");
const addTo = (sums, key, amount) => sums.set(key, (sums.get(key) ?? 0) + amount);

class Explorer {
  constructor(root) {
    this.part = (selector) => root.querySelector(selector);
    this.data = JSON.parse(this.part("script").textContent);
    this.rows = Array.from(this.part(".names").children);
    this.svg = this.part(".drawing svg");
    this.height = this.svg.viewBox.baseVal.height;
    this.span = [0, this.data.bins];
    this.listen();
    this.update();
  }

  listen() {
    for (const row of this.rows) {
      row.onclick = () => ((row.ariaPressed = row.ariaPressed !== "true"), this.update());
    }
    this.part("[name=path]").onchange = () => this.update();
    this.part("[name=reset]").onclick = () => this.reset(false);
    const ends = ["from", "to"].map((name) => this.part(`[name=${name}]`));
    for (const end of ends) end.onchange = () => this.zoom(...ends.map((it) => it.value / this.data.binSeconds));
    const [drawing, brush] = [this.part(".drawing"), this.part(".brush")];
    drawing.onpointerdown = (down) => {
      const box = drawing.getBoundingClientRect();
      const partAt = (event) => Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
      const ends = (event) => [partAt(down), partAt(event)].sort((a, b) => a - b);
      drawing.setPointerCapture(down.pointerId);
      drawing.onpointermove = (event) => {
        const [left, right] = ends(event);
        Object.assign(brush.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
        brush.hidden = false;
      };
      drawing.onpointerup = (event) => {
        [drawing.onpointermove, drawing.onpointerup, brush.hidden] = [null, null, true];
        const [from, to] = this.span;
        if (Math.abs(event.clientX - down.clientX) > 3) this.zoom(...ends(event).map((it) => from + it * (to - from)));
      };
    };
    this.part("iframe")?.addEventListener("drawn", (event) => this.adopt(event.target.contentWindow));
    for (const link of document.querySelectorAll("a[data-function]")) {
      link.onclick = () => {
        this.chosen = link.dataset.function;
        this.part(SEARCH).value = this.chosen;
        this.reset(true);
      };
    }
  }

  reset(isOnlyPath) {
    for (const row of this.rows) row.ariaPressed = false;
    this.part("[name=path]").checked = isOnlyPath;
    this.zoom(0, this.data.bins);
  }

  zoom(from, to) {
    const first = Math.min(Math.max(Math.round(from), 0), this.data.bins - 1);
    this.span = [first, Math.min(Math.max(Math.round(to), first + 1), this.data.bins)];
    this.update();
  }

  // Finds each frame's callees, and for each call path the deepest frame that is drawn of it.
  adopt(flame) {
    const place = (group) => ["y", "fg:x"].map((it) => Number(group.querySelector("rect").getAttribute(it)));
    const frames = Array.from(flame.frames.children, (group) => ({ group, place: place(group), callees: new Map() }));
    frames.sort((a, b) => a.place[1] - b.place[1] || a.place[0] - b.place[0]);
    const above = [];
    for (const frame of frames) {
      while (above.at(-1)?.place[0] >= frame.place[0]) above.pop();
      frame.name = flame.g_to_text(frame.group).replace(AMOUNTS, "");
      above.at(-1)?.callees.set(frame.name, frame);
      above.push(frame);
      frame.group.addEventListener("click", () => this.choose(this.data.names.find((it) => it.at(-1) === frame.name)?.[0]));
    }
    const drawn = [frames[0]];
    for (const [caller, label] of this.data.paths.slice(1)) {
      drawn.push(drawn[caller]?.callees.get(this.data.names[label].at(-1)));
    }
    this.flame = { window: flame, drawn };
    this.update();
  }

  // Adds up the points of the chosen rows and time, by site and by group of activities.
  weigh() {
    const { points, sites, paths } = this.data;
    const isChosen = this.rows.map((row) => row.ariaPressed === "true");
    const [hasAll, isOnlyPath] = [!isChosen.includes(true), this.part("[name=path]").checked];
    [this.bySite, this.byGroup] = [sites.map(() => 0), new Map()];
    for (let at = 0; at < points.length; at += 5) {
      const [site, kind, row, bin, time] = points.slice(at, at + 5);
      if (bin < this.span[0] || bin >= this.span[1] || !(hasAll || isChosen[row]) || (isOnlyPath && kind % 2 === 0)) continue;
      this.bySite[site] += time;
      addTo(this.byGroup, kind >> 1, time);
    }
    this.totals = paths.map(() => 0);
    sites.forEach(([path], site) => (this.totals[path] += this.bySite[site]));
    for (let path = paths.length - 1; path > 0; path--) this.totals[paths[path][0]] += this.totals[path];
  }

  // The names on a call path, from the innermost.
  namesOn(path) {
    const names = [];
    for (; path > 0; path = this.data.paths[path][0]) names.push(this.data.names[this.data.paths[path][1]][0]);
    return names;
  }

  eachSite(visit) {
    this.data.sites.forEach(([path, line], site) => this.bySite[site] && visit(this.namesOn(path), this.bySite[site], line));
  }

  share(time) {
    return `${((100 * time) / (this.totals[0] || 1)).toFixed(1)}%`;
  }

  link(name) {
    return Object.assign(element("button", name), { onclick: () => this.choose(name) });
  }

  showTime() {
    const [from, to] = this.span;
    const seconds = (bin) => Number((bin * this.data.binSeconds).toPrecision(5));
    this.svg.setAttribute("viewBox", `${from} 0 ${to - from} ${this.height}`);
    [this.part("[name=from]").value, this.part("[name=to]").value] = this.span.map(seconds);
    const marks = [0, 1, 2, 3, 4].map((it) => element("span", `${Number(seconds(from + (it * (to - from)) / 4).toPrecision(4))} s`));
    this.part(".axis").replaceChildren(...marks);
    Array.from(this.part(".legend").children).forEach((key, group) => {
      key.firstElementChild.textContent = this.byGroup.has(group) ? ` ${this.share(this.byGroup.get(group))}` : "";
      key.classList.toggle("absent", !this.byGroup.has(group));
    });
    this.part("summary .aside").textContent = timeOf(this.totals[0]);
  }

  showFlame() {
    if (!this.flame) return;
    const { window, drawn } = this.flame;
    const weights = new Map();
    drawn.forEach((frame, path) => frame && addTo(weights, frame, this.totals[path]));
    const lay = (frame, left) => {
      const [box, weight] = [frame.group.querySelector("rect"), weights.get(frame) ?? 0];
      box.setAttribute("fg:x", left);
      box.setAttribute("fg:w", weight);
      frame.group.style.visibility = weight ? "" : "hidden";
      frame.group.querySelector("title").textContent = `${frame.name} (${timeOf(weight)}, ${this.share(weight)})`;
      for (const callee of frame.callees.values()) left += lay(callee, left);
      return weight;
    };
    window.total_samples = Math.max(lay(drawn[0], 0), 1);
    window.unzoom();
  }

  showTable() {
    const [own, total] = [new Map(), new Map()];
    this.eachSite((names, time) => {
      addTo(own, names[0], time);
      for (const name of new Set(names)) addTo(total, name, time);
    });
    const cell = (text, value) => {
      const it = element("td", text);
      it.dataset.value = value;
      return it;
    };
    const row = ([name, time]) => {
      const [first, self] = [element("td", "", this.link(name)), own.get(name) ?? 0];
      first.className = "text";
      return element("tr", "", first, cell(timeOf(self), self), cell(timeOf(time), time), cell(this.share(time), time));
    };
    const rows = Array.from(total).sort((a, b) => (own.get(b[0]) ?? 0) - (own.get(a[0]) ?? 0) || b[1] - a[1]);
    this.part(".sheet tbody").replaceChildren(...rows.slice(0, MAX_TABLE_ROWS).map(row));
    for (const heading of this.part(".sheet tr").cells) heading.ariaSort = null;
    search(this.part(SEARCH));
  }

  choose(name) {
    this.chosen = name ?? this.chosen;
    if (this.chosen === undefined) return;
    const [callers, callees, lines] = [new Map(), new Map(), new Map()];
    let total = 0;
    this.eachSite((names, time, line) => {
      // The innermost call of a recursion stands for all.
      const at = names.indexOf(this.chosen);
      if (at < 0) return;
      total += time;
      if (at + 1 < names.length) addTo(callers, names[at + 1], time);
      if (at > 0) addTo(callees, names[at - 1], time);
      if (line && this.namesOn(line[0])[0] === this.chosen) addTo(lines, this.data.lines[line[1]], time);
    });
    const list = (title, sums, first) => {
      const row = ([name, time]) => element("tr", "", element("td", "", first(name)), element("td", timeOf(time)), element("td", this.share(time)));
      const rows = Array.from(sums).sort((a, b) => b[1] - a[1]).slice(0, MAX_DETAIL_ROWS);
      return rows.length ? [element("table", "", element("caption", title), ...rows.map(row))] : [];
    };
    this.part(".function").replaceChildren(
      element("h3", this.chosen),
      element("p", `${timeOf(total)} with its callees, ${this.share(total)} of what is chosen`),
      ...list("Callers", callers, (it) => this.link(it)),
      ...list("Callees", callees, (it) => this.link(it)),
      ...list("Lines, with the libraries that they call", lines, (it) => it),
    );
  }

  update() {
    this.weigh();
    this.showTime();
    this.showFlame();
    this.showTable();
    this.choose();
  }
}

for (const root of document.querySelectorAll(".explorer")) {
  const explorer = new Explorer(root);
  // After Back, the browser sets the controls as they were.
  addEventListener("pageshow", () => setTimeout(() => explorer.update()));
  const known = new Set(explorer.data.names.map((it) => it[0]));
  for (const cell of document.querySelectorAll("#profile .sheet td:first-child")) {
    if (!known.has(cell.textContent)) continue;
    cell.classList.add("link");
    cell.onclick = () => (explorer.choose(cell.textContent), explorer.part(".function").scrollIntoView({ block: "center" }));
  }
}
