// Runs programs from programs.py on Node, and prints each one's log as a line of JSON.
// interpreter.py is its twin. Each program starts from an empty loop, as a main script does.
'use strict';
const fs = require('node:fs');

const cell = new Int32Array(new SharedArrayBuffer(4));
const COMBINATORS = { all: 'all', all_settled: 'allSettled', any: 'any', race: 'race' };

function show(value) {
  if (Array.isArray(value)) return `[${value.map(show)}]`;
  if (value instanceof AggregateError) return `AggregateError${show(value.errors)}`;
  if (value instanceof TypeError) return 'TypeError';
  if (value instanceof Error) return value.code ?? value.message;
  if (value.status) return `${value.status}:${show(value.value ?? value.reason)}`;
  return value;
}

class Run {
  log = [];
  handles = [];
  slots = new Map();
  shared = new Map();
  refreshed = new Set();

  body({ label, steps }, ...values) {
    this.log.push([label, ...values.map(show)].join(' '));
    for (const [kind, ...args] of steps) this[kind](...args);
  }

  keep(slot, handle) {
    this.handles.push(handle);
    if (slot !== null) this.slots.set(slot, handle);
    return handle;
  }

  // Steps.

  tick(body) { process.nextTick(() => this.body(body)); }
  microtask(body) { queueMicrotask(() => this.body(body)); }
  immediate(slot, body) { this.keep(slot, setImmediate(() => this.body(body))); }
  timeout(slot, delay, body) { this.keep(slot, setTimeout(() => this.body(body), delay)); }
  ref(slot) { this.slots.get(slot)?.ref(); }
  unref(slot) { this.slots.get(slot)?.unref(); }
  resolve(index, value) { this.deferred(index).resolve(this.evaluate(value)); }
  reject(index, value) { this.deferred(index).reject(this.evaluate(value)); }

  clear(slot, forget = true) {
    clear(this.slots.get(slot));
    if (forget) this.slots.delete(slot);
  }

  interval(slot, delay, bodies) {
    const left = [...bodies];
    const handle = this.keep(slot, setInterval(() => {
      if (left.length === 1) clearInterval(handle);
      this.body(left.shift());
    }, delay));
  }

  refresh(slot, once) {
    if (!this.refreshed.has(once)) this.slots.get(slot)?.refresh?.();
    this.refreshed.add(once);
  }

  outlast(delay) {
    const end = performance.now() + Math.max(delay, 1) + 1.1;
    while (performance.now() < end) Atomics.wait(cell, 0, 0, end - performance.now());
  }

  read(exists, body) {
    fs.readFile(path(exists), (error) => this.body(body, error ?? 'read'));
  }

  read_promise(exists, body) {
    fs.promises.readFile(path(exists)).then(() => this.body(body, 'read'), (e) => this.body(body, e));
  }

  // Expressions.

  deferred(index) {
    if (!this.shared.has(index)) {
      const entry = {};
      entry.promise = new Promise((resolve, reject) => Object.assign(entry, { resolve, reject }));
      this.shared.set(index, entry);
    }
    return this.shared.get(index);
  }

  end([how, value]) {
    if (how === 'throw') throw new Error(this.evaluate(value));
    return this.evaluate(value);
  }

  handler(body) {
    return body && ((...values) => {
      this.body(body, ...values);
      return this.end(body.end);
    });
  }

  executor(body) {
    return (resolve, reject) => {
      this.body(body);
      for (const end of body.ends) (end[0] === 'reject' ? reject : resolve)(this.end(end));
    };
  }

  async call(first, awaits, end) {
    this.body(first);
    for (const step of awaits) {
      let value;
      try {
        value = await this.evaluate(step.value);
      } catch (error) {
        if (!step.catches) throw error;
        value = error;
      }
      this.body(step, value);
    }
    return this.end(end);
  }

  evaluate([kind, a, b, c]) {
    switch (kind) {
      case 'value': return a;
      case 'thenable': return { then: this.executor(a) };
      case 'new': return new Promise(this.executor(a));
      case 'resolved': return Promise.resolve(this.evaluate(a));
      case 'rejected': return Promise.reject(this.evaluate(a));
      case 'shared': return this.deferred(a).promise;
      case 'then': return this.evaluate(a).then(this.handler(b), this.handler(c));
      case 'finally': return this.evaluate(a).finally(this.handler(b));
      case 'combine': return Promise[COMBINATORS[a]](b.map((item) => this.evaluate(item)));
      case 'async': return this.call(a, b, c);
      default: process.abort();
    }
  }
}

function path(exists) {
  return exists ? __filename : `${__filename}.missing`;
}

function clear(handle) {
  (handle?.refresh ? clearTimeout : clearImmediate)(handle);
}

const programs = JSON.parse(fs.readFileSync(0, 'utf8'));
let run = null;
let scenes = [];

function finish() {
  for (const handle of run.handles) clear(handle.ref());
  fs.writeFileSync(process.argv[2], `${JSON.stringify(run.log)}\n`, { flag: 'a' });
  run = null;
}

function next() {
  if (run && scenes.length === 0) {
    finish();
    setTimeout(() => {}, 7); // lets the lists of cleared timers expire
  } else if (run) {
    run.body(scenes.shift());
  } else if (programs.length > 0) {
    const program = programs.shift();
    run = new Run();
    scenes = [...program.before_exit];
    run.body(program.main);
  }
}

process.on('unhandledRejection', (reason) => run.log.push(`a! ${show(reason)}`));
process.on('rejectionHandled', () => {});
process.on('beforeExit', next);
process.on('exit', () => run && finish());
setTimeout(() => {}, 20); // lets Node's own start-up work end
