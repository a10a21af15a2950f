// The programs of node_style.py, for Node. usage: node node_style.js CALL BATCH TOTAL
// Runs once to warm the compiler, then prints the count, CPU ns and wall ns of a second run.
"use strict";

const call = process.argv[2];
const [batch, total] = process.argv.slice(3).map(Number);
const schedule = {
  next_tick: process.nextTick,
  queue_microtask: queueMicrotask,
  set_immediate: setImmediate,
  set_timeout: setTimeout,
}[call];

function waves(done) {
  let count = 0;
  function wave() {
    for (let i = 0; i < batch; i++) schedule(callback);
  }
  function callback() {
    count += 1;
    if (count >= total) done(count);
    else if (count % batch === 0) wave();
  }
  wave();
}

function chains(done) {
  const increment = (count) => count + 1;
  function chain(count) {
    if (count >= total) return done(count);
    let link = Promise.resolve(count);
    for (let i = 0; i < batch; i++) link = link.then(increment);
    link.then(chain);
  }
  chain(0);
}

async function main() {
  const program = call === "Promise" ? chains : waves;
  await new Promise(program);
  const cpu = process.cpuUsage();
  const wall = process.hrtime.bigint();
  const count = await new Promise(program);
  const { user, system } = process.cpuUsage(cpu);
  console.log(`${count} ${(user + system) * 1000} ${process.hrtime.bigint() - wall}`);
}

main();
