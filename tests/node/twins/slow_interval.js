// The twin of examples/slow_interval.py.
const starts = [];
const interval = setInterval(() => {
  starts.push(performance.now());
  if (starts.length > 1) console.log(`gap: ${Math.round(starts.at(-1) - starts.at(-2))} ms`);
  if (starts.length <= 2) require('./_sleep')(125);
  else if (starts.length === 5) clearInterval(interval);
}, 50);
