// The timeline: bars on a canvas, and text in elements, which follow the page's theme.

const [RUN, SCHEDULE, CANCEL, MARK, WAIT, END] = [0, 1, 2, 3, 4, 5];
const LANE_HEIGHT = 19;

// Strings become text nodes, so nothing from a trace is ever parsed as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const whole = (number) => Math.round(number).toLocaleString("en");

function duration(us) {
  if (us >= 1e7) return `${whole(us / 1e6)} s`;
  if (us >= 1e5) return `${whole(us / 1e3)} ms`;
  return us >= 1e3 || us === 0 ? `${Number((us / 1e3).toPrecision(3))} ms` : `${us} \u00b5s`;
}

// What a callback will output, if its name would not tell it from the next; otherwise undefined.
function aliasOf({ steps, jobs, texts }, step) {
  const mark = texts[jobs.mark[steps.job[step]]];
  const isAnonymous = /^(print$|<lambda>$|mark\()/.test(texts[steps.text[step]]);
  return isAnonymous && mark !== undefined ? `"${mark}"` : undefined;
}

// The first index below `count` at which `test` holds, given that it holds from there on.
function search(count, test) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

class Timeline {
  constructor(root, data, go) {
    this.$ = (id) => root.getElementById(id);
    this.data = data;
    this.steps = data.steps;
    this.count = data.steps.kind.length;
    this.plot = this.$("plot");
    this.step = 0;
    this.bars = [];
    this.steps.kind.forEach((kind, step) => (kind === RUN || kind === WAIT) && this.bars.push(step));
    this.$("lanes").append(...data.lanes.map((lane) => element("div", "", lane.name)));
    this.$("by-time").onclick = () => this.setAxis(true);
    this.$("by-step").onclick = () => this.setAxis(false);
    this.$("zoom-out").onclick = () => this.setAxis(this.byTime);
    this.listen(go);
    this.setAxis(data.byTime);
    new ResizeObserver(() => this.draw()).observe(this.plot);
  }

  setAxis(byTime) {
    this.byTime = byTime;
    this.$("by-time").ariaPressed = byTime;
    this.$("by-step").ariaPressed = !byTime;
    this.span = Math.max(this.start(this.count - 1), 1) * (byTime ? 1.02 : 1);
    this.zoom(0, this.span);
  }

  zoom(from, to) {
    [this.from, this.to] = [from, Math.max(to, from + 1)];
    this.$("zoom-out").hidden = this.to - this.from >= this.span;
    this.draw();
  }

  start(step) {
    return this.byTime ? this.steps.time[step] : step;
  }

  end(step) {
    if (this.byTime) return this.steps.time[step] + this.steps.length[step];
    let next = step + 1;
    while (this.steps.run[next] === step) next++;
    return next;
  }

  x(value) {
    return ((value - this.from) / (this.to - this.from)) * this.width;
  }

  valueAt(x) {
    return this.from + (x / this.width) * (this.to - this.from);
  }

  // The bar under a point or, between bars, the nearer one. A sliver wins over a wait beside it.
  barAt(x) {
    const value = this.valueAt(x);
    const after = search(this.bars.length, (bar) => this.start(this.bars[bar]) > value);
    const distance = (step) =>
      Math.max(this.x(this.start(step)) - x, x - this.x(this.end(step)), 0) +
      (this.steps.kind[step] === WAIT ? 4 : 0);
    const near = this.bars.slice(Math.max(after - 2, 0), after + 1);
    return near.sort((a, b) => distance(a) - distance(b))[0] ?? 0;
  }

  listen(go) {
    const [plot, band, hover] = [this.plot, this.$("band"), this.$("hover")];
    const xOf = (event) =>
      Math.min(Math.max(event.clientX - plot.getBoundingClientRect().left, 0), this.width);
    let pressed = null;
    const release = () => ([pressed, band.style.width] = [null, 0]);
    plot.onpointerdown = (event) => {
      if (event.button !== 0) return;
      pressed = xOf(event);
      plot.setPointerCapture(event.pointerId);
    };
    plot.onpointermove = (event) => {
      const x = xOf(event);
      const step = this.barAt(x);
      hover.textContent = `${this.nameOf(step)}: ${duration(this.steps.length[step])}`;
      if (pressed === null) return;
      band.style.left = `${Math.min(x, pressed)}px`;
      band.style.width = `${Math.abs(x - pressed)}px`;
    };
    plot.onpointerup = (event) => {
      if (pressed === null) return;
      const [left, right] = [pressed, xOf(event)].sort((a, b) => a - b);
      if (right - left < 5) go(this.barAt(left));
      else this.zoom(this.valueAt(left), this.valueAt(right));
      release();
    };
    plot.onpointercancel = release;
    plot.onpointerleave = () => (hover.textContent = "click to go there, drag to zoom");
    plot.onpointerleave();
  }

  nameOf(step) {
    if (this.steps.kind[step] === WAIT) return "wait";
    return aliasOf(this.data, step) ?? this.data.texts[this.steps.text[step]];
  }

  show(step) {
    this.step = step;
    const [at, shown] = [this.start(step), this.to - this.from];
    if (at < this.from || at > this.to) {
      const from = Math.max(Math.min(at - shown / 2, this.span - shown), 0);
      this.zoom(from, from + shown);
    }
    this.placeCursor();
  }

  placeCursor() {
    const x = this.x(this.start(this.step));
    this.$("cursor").hidden = !(x >= -1 && x <= this.width + 1);
    this.$("cursor").style.left = `${x}px`;
  }

  draw() {
    const canvas = this.plot.firstElementChild;
    [this.width, this.height] = [this.plot.clientWidth, LANE_HEIGHT * this.data.lanes.length];
    if (!this.width) return; // out of sight; the observer calls again
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.$("labels").replaceChildren();
    this.drawGrid(pen);
    this.drawStalls(pen);
    this.drawBars(pen);
    this.placeCursor();
  }

  label(className, text, style) {
    const label = element("div", className, text);
    for (const [name, pixels] of Object.entries(style)) label.style[name] = `${pixels}px`;
    this.$("labels").append(label);
  }

  drawGrid(pen) {
    pen.fillStyle = "#8882";
    this.data.lanes.forEach((_, lane) => pen.fillRect(0, (lane + 1) * LANE_HEIGHT - 1, this.width, 1));
    const least = Math.max(((this.to - this.from) * 90) / this.width, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const gap = [1, 2, 5, 10].find((each) => each * power >= least) * power;
    const [size, unit] = gap >= 1e6 ? [1e6, "s"] : [1e3, "ms"];
    const offset = this.byTime ? 0 : 1; // steps are counted from 1
    for (let n = Math.ceil((this.from + offset) / gap); n * gap - offset <= this.to; n++) {
      const x = this.x(n * gap - offset);
      const text = this.byTime ? `${((n * gap) / size).toLocaleString("en")} ${unit}` : whole(n * gap);
      pen.fillRect(x, 0, 1, this.height);
      if (x < this.width - 20) this.label("tick", text, { left: x });
    }
  }

  // The left edge and the width of a stretch, cut to the plot; null if it lies outside.
  stretch(first, last) {
    const [left, right] = [this.x(this.start(first)), this.x(this.end(last))];
    if (right < 0 || left > this.width) return null;
    const x = Math.min(Math.max(left, 0), this.width - 2);
    return [x, Math.max(Math.min(right, this.width) - x - (this.byTime ? 0 : 2), 2)];
  }

  drawBars(pen) {
    const { steps, data } = this;
    const drawnTo = new Map(); // by lane and colour; keeps the painting bounded by the width
    let stall = 0;
    for (const step of this.bars) {
      while (data.stalls[stall]?.last < step) stall++;
      const isStalled = data.stalls[stall]?.first <= step;
      const [x, width] = this.stretch(step, step) ?? [];
      const [lane, row, isWait] = [steps.lane[step], steps.row[step], steps.kind[step] === WAIT];
      const isBetween = row === 0 || row === 1;
      const key = lane * 5 + (isStalled ? 4 : isWait ? 3 : isBetween ? row : 2);
      if (x === undefined || x + width < drawnTo.get(key) + 1) continue;
      drawnTo.set(key, x + width);
      const colour = (isBetween ? data.rows[row] : data.lanes[lane]).colour;
      const top = lane * LANE_HEIGHT;
      const hasLabel = width > (this.byTime ? 60 : isWait ? 31 : 26);
      if (isStalled) pen.fillStyle = `${data.stallColour}cc`;
      else pen.fillStyle = isWait ? "#8883" : hasLabel ? `${colour}66` : colour;
      pen.fillRect(x, top + 1, this.byTime && width > 6 ? width - 1 : width, LANE_HEIGHT - 3);
      if (hasLabel) this.label(`bar mono${isWait ? " faint" : ""}`, this.nameOf(step), { left: x, top, width });
    }
  }

  drawStalls(pen) {
    const { stalls, stallColour } = this.data;
    let worst = null;
    for (const stall of stalls) {
      const [x, width] = this.stretch(stall.first, stall.last) ?? [];
      if (x === undefined) continue;
      const lane = this.steps.lane[stall.first];
      pen.fillStyle = `${stallColour}22`;
      pen.fillRect(x, 0, width, this.height);
      if (!worst || stall.length > worst.stall.length) worst = { stall, x, width, lane };
    }
    if (!worst) return;
    const { stall, x, width, lane } = worst;
    const side = x < this.width / 2 ? { left: x } : { right: this.width - x - width };
    const top = (lane === 1 ? 2 : 3) * LANE_HEIGHT; // in a lane that is nearly always empty
    const text = `stall: ${duration(stall.length)} in ${stall.culprit.slice(0, 40)}`;
    this.label("stall", text, { ...side, top });
  }
}
