// The twin of examples/late_timer.py.
const began = performance.now();
const report = (event) => console.log(`${event} after ${Math.round(performance.now() - began)} ms`);
setTimeout(report, 100, 'the 100 ms timer fired');
require('./_sleep')(300);
report('the script let go');
