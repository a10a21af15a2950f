// The twin of examples/queues_between_callbacks.py.
for (const name of ['first', 'second']) {
  setTimeout(() => {
    console.log(`${name} timeout`);
    process.nextTick(console.log, `tick of the ${name}`);
  }, 0);
}
