// The stepper. It lives in a shadow root, which hides the still picture and keeps the page's
// styles out. _payload.py describes the data.

const STANDING_ROWS = 5;
const SHOWN_JOBS = 3;
const SHOWN_MARKS = 200;
const PLAY_MS = 700;
const TOKENS = /(#.*)|("[^"]*"|'[^']*')|\b(?:def|class|lambda|return|yield|async|await|if|elif|else|for|while|in|with|as|try|except|finally|raise|import|from|global|nonlocal|not|and|or|assert)\b/g;

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const data = await new Response(stream).json();
  for (const column of [...Object.values(data.steps), ...Object.values(data.jobs)]) {
    for (let i = 1; i < column.length; i++) column[i] += column[i - 1];
  }
  return data;
}

function coloured(made, colour) {
  made.style.setProperty("--c", colour);
  return made;
}

function highlighted(line) {
  const parts = [];
  let done = 0;
  for (const match of line.matchAll(TOKENS)) {
    const kind = match[1] ? "comment" : match[2] ? "string" : "keyword";
    parts.push(line.slice(done, match.index), element("span", kind, match[0]));
    done = match.index + match[0].length;
  }
  return [...parts, line.slice(done)];
}

class Stepper {
  constructor(root, data) {
    root.innerHTML = TEMPLATE;
    this.$ = (id) => root.getElementById(id);
    this.data = data;
    this.steps = data.steps;
    this.last = data.steps.kind.length - 1;
    this.marks = [];
    this.steps.kind.forEach((kind, step) => kind === MARK && this.marks.push(step));
    this.usedRows = new Set(this.steps.row);
    this.timeline = new Timeline(root, data, (step) => this.go(step));

    const longest = data.files.reduce((most, file) => Math.max(most, file.lines.length), 0);
    this.$("source").style.setProperty("--height", `${Math.min(longest, 18) * 19 + 8}px`);
    this.$("output-pane").hidden = !this.marks.length;
    this.$("warning").textContent = data.warning;
    this.$("phases").append(
      ...data.lanes.map((lane) => coloured(element("div", "phase", lane.name), lane.colour)),
    );
    this.$("slider").max = this.last;
    this.listen(root.querySelector(".stepper"));
    const worst = data.stalls.reduce((a, b) => (b.length > a.length ? b : a), data.stalls[0]);
    this.show(worst?.longest ?? 0);
  }

  listen(frame) {
    const { stalls } = this.data;
    const actions = {
      first: () => this.go(0),
      back: (event) => this.move(-1, event.shiftKey),
      next: (event) => this.move(1, event.shiftKey),
      last: () => this.go(this.last),
      play: () => this.play(!this.player),
      stall: () => this.go((stalls.find((each) => each.longest > this.step) ?? stalls[0]).longest),
    };
    for (const [id, action] of Object.entries(actions)) this.$(id).onclick = action;
    this.$("stall").hidden = !stalls.length;
    this.$("stall").textContent = stalls.length > 1 ? `next of ${whole(stalls.length)} stalls` : "go to the stall";
    this.$("slider").oninput = (event) => this.go(event.target.valueAsNumber);
    const keys = { Home: "first", ArrowLeft: "back", ArrowRight: "next", End: "last", p: "play" };
    frame.onkeydown = (event) => {
      if (!keys[event.key] || event.ctrlKey || event.altKey || event.metaKey) return;
      event.preventDefault();
      event.stopPropagation();
      actions[keys[event.key]](event);
    };
  }

  move(direction, byCallback) {
    let step = this.step + direction;
    while (byCallback && [SCHEDULE, CANCEL, MARK].includes(this.steps.kind[step])) step += direction;
    this.go(step);
  }

  play(isOn) {
    clearInterval(this.player);
    this.player = isOn && setInterval(() => this.show(this.step + 1), PLAY_MS);
    this.$("play").textContent = isOn ? "Pause" : "Play";
    if (isOn && this.step === this.last) this.show(0);
  }

  go(step) {
    this.play(false);
    this.show(step);
  }

  show(wanted) {
    const step = (this.step = Math.min(Math.max(wanted, 0), this.last));
    if (step === this.last || !this.$("play").isConnected) this.play(false);
    const total = whole(this.last + 1);
    this.$("counter").textContent = `${whole(step + 1).padStart(total.length, "\u2007")} / ${total}`;
    this.$("slider").value = step;
    this.$("first").ariaDisabled = this.$("back").ariaDisabled = step === 0;
    this.$("last").ariaDisabled = this.$("next").ariaDisabled = step === this.last;
    [...this.$("phases").children].forEach((phase, lane) =>
      phase.classList.toggle("lit", lane === this.steps.lane[step]),
    );
    this.showStory(step);
    this.showSource(step);
    this.showQueues(step);
    this.showOutput(step);
    this.timeline.show(step);
  }

  textOf(step) {
    return this.data.texts[this.steps.text[step]];
  }

  // The colour of the queue that a step adds to, or else of the one its callback came from.
  colourOf(step) {
    const { row, run } = this.steps;
    return (this.data.rows[row[step]] ?? this.data.rows[row[run[step]]] ?? this.data.lanes[0]).colour;
  }

  sentence(step) {
    const { steps, data } = this;
    const name = (at) => element("code", "", this.textOf(at));
    const alias = !this.textOf(step).startsWith("mark(") && aliasOf(data, step);
    const subject = alias ? element("code", "", `${this.textOf(step)} ${alias}`) : name(step);
    const run = steps.run[step];
    const actor = run < 0 ? "Code outside the loop's callbacks" : name(run);
    const queue = data.rows[steps.row[step]]?.name;
    const due = data.jobs.due[steps.job[step]] ?? -1;
    switch (steps.kind[step]) {
      case RUN: {
        const task = data.texts[steps.task[step]];
        const stall = data.stalls.find((each) => each.longest === step);
        const late = steps.time[step] - due;
        return [
          subject,
          queue ? ` runs from the ${queue} queue` : " runs as the main script",
          task === undefined ? "" : `, in task ${task}`,
          due >= 0 && late >= 1000 ? `, ${duration(late)} late` : "",
          ". ",
          stall ? element("b", "", `This phase holds the loop for ${duration(stall.length)}.`) : "",
        ];
      }
      case SCHEDULE: {
        const when = due < 0 ? "" : `, due at ${duration(due)}`;
        if (run < 0) return [subject, ` joins the ${queue} queue${when}.`];
        return [actor, " adds ", subject, ` to the ${queue} queue${when}.`];
      }
      case CANCEL:
        return [subject, ` is cancelled and leaves the ${queue} queue.`];
      case MARK:
        return [actor, " outputs ", name(step)];
      case WAIT:
        return [`Nothing is ready, so the loop waits in poll for ${duration(steps.length[step])}.`];
      default:
        return ["The trace ends."];
    }
  }

  showStory(step) {
    const { loop, iteration, time } = this.steps;
    const where = [
      loop[step] > 0 && `run ${loop[step] + 1}`,
      iteration[step] > 0 && `iteration ${whole(iteration[step])}`,
      `at ${duration(time[step])}`,
    ];
    this.$("story").replaceChildren(
      element("span", "", ...this.sentence(step)),
      element("span", "faint", where.filter(Boolean).join(" \u00b7 ")),
    );
  }

  showSource(step) {
    const source = this.$("source");
    const own = this.steps.file[step];
    const number = own >= 0 ? own : (this.file ?? 0);
    if (number !== this.file) {
      this.file = number;
      const file = this.data.files[number];
      this.$("file").textContent = file?.title ?? "";
      this.lines = new Map(
        file?.lines.map(([at, text]) => [at, element("div", "line", element("i", "", at), ...highlighted(text))]),
      );
      source.replaceChildren();
      for (const line of this.lines.values()) source.append(line);
      if (!this.lines.size) source.append(element("div", "printed faint", "no source"));
    }
    source.querySelector(".now")?.classList.remove("now");
    const line = own >= 0 && this.lines.get(this.steps.line[step]);
    if (!line) return;
    coloured(line, this.colourOf(step)).classList.add("now");
    // Once laid out: the first step is shown before the page has given the pane a size.
    requestAnimationFrame(() => {
      const offset = line.offsetTop - source.scrollTop;
      if (offset < 0 || offset > source.clientHeight - 30) {
        source.scrollTop = line.offsetTop - source.clientHeight / 3;
      }
    });
  }

  chip(step, isNow) {
    const { steps, data } = this;
    const alias = aliasOf(data, step);
    const due = data.jobs.due[steps.job[step]] ?? -1;
    const name = this.textOf(step);
    const line = steps.line[step] >= 0 ? `:${steps.line[step]}` : "";
    const chip = element("span", isNow ? "job now" : "job");
    if (alias) chip.append(alias);
    else chip.append(name.replace(/^\w{9,}\.(?=\w+$)/, ""), element("small", "", line));
    chip.title = `${name}${line}${due < 0 ? "" : `, due at ${duration(due)}`}`;
    return chip;
  }

  showQueues(step) {
    const { jobs, rows } = this.data;
    const queues = rows.map(() => []);
    for (let job = 0; jobs.entered[job] <= step; job++) {
      if (step < jobs.left[job]) queues[this.steps.row[jobs.entered[job]]].push(job);
    }
    const line = (name, colour, ...chips) => {
      const made = coloured(element("div", "queue", element("b", "", name), ...chips), colour);
      made.dataset.queue = name;
      return made;
    };
    const run = this.steps.run[step];
    const running = run < 0 ? [] : [coloured(this.chip(run, true), this.colourOf(run))];
    const lines = [line("running", this.data.lanes[0].colour, ...running)];
    rows.forEach(({ name, colour }, row) => {
      if (row >= STANDING_ROWS && !this.usedRows.has(row)) return;
      const queue = queues[row].sort((a, b) => jobs.due[a] - jobs.due[b]);
      const chips = queue.slice(0, SHOWN_JOBS).map((job) => this.chip(jobs.entered[job], jobs.entered[job] === step));
      if (queue.length > SHOWN_JOBS) chips.push(element("small", "", `+${whole(queue.length - SHOWN_JOBS)}`));
      lines.push(line(name, colour, ...chips));
    });
    this.$("queues").replaceChildren(...lines);
  }

  showOutput(step) {
    const output = this.$("output");
    const count = search(this.marks.length, (index) => this.marks[index] > step);
    const skipped = Math.max(count - SHOWN_MARKS, 0);
    const lines = this.marks.slice(skipped, count).map((mark) =>
      coloured(element("div", mark === step ? "printed now" : "printed", this.textOf(mark)), this.colourOf(mark)),
    );
    if (skipped) lines.unshift(element("div", "printed faint", `${whole(skipped)} earlier`));
    output.replaceChildren(...lines);
    output.scrollTop = output.scrollHeight;
  }
}

// One output can be on a page twice, so every copy that is still a picture gets a stepper.
async function mountAll(key, packed) {
  const hosts = document.querySelectorAll(`[data-pyloop-trace="${key}"]`);
  const data = await unpack(packed);
  for (const host of hosts) {
    if (host.shadowRoot) continue;
    host.dataset.lmSuppressShortcuts = "true"; // JupyterLab would take the arrow keys
    new Stepper(host.attachShadow({ mode: "open" }), data);
  }
}
