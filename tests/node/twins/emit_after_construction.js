// The twin of examples/emit_after_construction.py.
class Inventory extends require('node:events') {
  constructor() {
    super();
    this.emit('ready', 'at once');
    process.nextTick(() => this.emit('ready', 'in a tick'));
  }
}
new Inventory().on('ready', (when) => console.log('heard the event emitted', when));
