// The twin of examples/delay_limits.py.
function chain(left, began) {
  if (left > 0) setTimeout(chain, 0, left - 1, began);
  else console.log(`100 timeouts of 0, one after another: ${Math.round(performance.now() - began)} ms`);
}
setTimeout(console.log, 0, 'zero');
setTimeout(console.log, -5, 'negative');
setTimeout(() => console.log('omitted'));
setTimeout(console.log, 2 ** 31 - 1, 'the longest, nearly 25 days').unref();
setTimeout(console.log, 30 * 24 * 60 * 60 * 1000, '30 days');
chain(100, performance.now());
