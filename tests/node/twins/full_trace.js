// The twin of examples/full_trace.py.
const print = console.log;
print('A');
setTimeout(() => {
  print('B');
  process.nextTick(print, 'C');
  Promise.resolve('D').then(print);
}, 0);
setTimeout(print, 0, 'E');
process.nextTick(print, 'F');
Promise.resolve('G').then(print);
print('H');
