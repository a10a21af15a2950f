// The twin of examples/starvation.py.
const rounds = 2_000_000;
const spin = (name, defer) => new Promise((resolve) => {
  let left = rounds;
  let fired = false;
  const again = () => --left > 0 && !fired && defer(again);
  setTimeout(() => {
    console.log(`${name}: the timer fired after ${rounds - left} of ${rounds} rounds`);
    fired = true;
    resolve();
  }, 5);
  again();
});
spin('ticks', process.nextTick).then(() => spin('immediates', setImmediate));
