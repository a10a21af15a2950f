// The twin of examples/check_after_poll.py.
require('node:fs').readFile(__filename, () => {
  console.log('poll: file read');
  setTimeout(console.log, 0, 'timers: timeout');
  setImmediate(console.log, 'check: immediate');
});
