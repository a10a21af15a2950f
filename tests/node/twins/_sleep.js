// Blocks the thread, as time.sleep() does.
module.exports = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
