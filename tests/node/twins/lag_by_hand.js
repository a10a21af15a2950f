// The twin of examples/lag_by_hand.py.
let last = performance.now();
setInterval(() => {
  const previous = last;
  last = performance.now();
  const lag = last - previous - 100;
  if (lag > 50) console.log(`the loop was ${Math.round(lag)} ms late`);
}, 100).unref();
setTimeout(() => {
  require('./_sleep')(300);
  setTimeout(console.log, 10, 'done');
}, 150);
