// The twin of examples/predict_the_order.py.
const show = console.log;
show('1 main');
setTimeout(() => {
  show('2 timers');
  setImmediate(show, '3 check');
  process.nextTick(show, '4 timers');
}, 0);
setImmediate(() => {
  show('5 check');
  process.nextTick(show, '6 check');
});
require('node:fs').readFile(__filename, () => {
  show('7 poll');
  setTimeout(show, 0, '8 timers');
  setImmediate(show, '9 check');
});
Promise.resolve('10 main').then(show);
process.nextTick(show, '11 main');
show('12 main');
