// The twin of examples/queues.py.
console.log('script begins');
setTimeout(console.log, 0, 'timeout');
setImmediate(console.log, 'immediate');
Promise.resolve('promise').then(console.log);
process.nextTick(console.log, 'tick');
console.log('script ends');
