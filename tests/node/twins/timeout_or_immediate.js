// The twin of examples/timeout_or_immediate.py.
const contest = (begin) => new Promise((resolve) => {
  const order = [];
  const arrive = (name) => order.push(name) === 2 && resolve(order);
  begin(() => {
    setTimeout(arrive, 0, 'timeout');
    setImmediate(arrive, 'immediate');
  });
});
(async () => {
  console.log('main script:', ...await contest((start) => start()));
  console.log('I/O callback:', ...await contest((start) => require('node:fs').stat('.', start)));
  console.log('timeout:', ...await contest(setTimeout));
  console.log('immediate:', ...await contest(setImmediate));
})();
