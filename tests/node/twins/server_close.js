// The twin of examples/server_close.py.
const server = require('node:net').createServer();
server.on('close', () => console.log('close event'));
server.listen(0, '127.0.0.1', () => {
  console.log('listening');
  server.close();
  console.log('close() returned');
  setImmediate(console.log, 'immediate');
});
