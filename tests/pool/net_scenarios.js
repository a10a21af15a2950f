// The twin of net_scenarios.py. usage: node net_scenarios.js DIRECTORY; prints each log as JSON.
const net = require("net");
const HOST = "127.0.0.1";
const directory = process.argv[2];
let log;

// Where its tick and its immediate land among other events shows an event's phase.
function note(label) {
  log.push(label);
  process.nextTick(() => log.push(`${label} tick`));
  setImmediate(() => log.push(`${label} immediate`));
}

function watch(name, emitter) {
  for (const event of ["listening", "connection", "connect", "drain", "end", "finish"]) {
    emitter.on(event, () => note(`${name} ${event}`));
  }
  emitter.on("error", (error) => note(`${name} error ${error.code}`));
  emitter.on("close", (failed) => note(`${name} close${failed ? " failed" : ""}`));
  return emitter;
}

function read(name, socket) {
  socket.on("data", (data) => note(`${name} data ${data}`));
  return socket;
}

// Calls act(server, client, peer) from a timer, once the connection is made and quiet.
function pair(act, allowHalfOpen = false) {
  const server = net.createServer({ allowHalfOpen }, (peer) => {
    setTimeout(() => act(watch("server", server), watch("client", client), watch("peer", peer)), 5);
  });
  let client;
  server.listen(0, HOST, () => (client = net.connect(server.address().port, HOST)));
}

const scenarios = {
  listen_and_close() {
    const server = watch("server", net.createServer());
    server.listen(0, HOST, () => server.close());
    note("main");
  },
  listen_on_path() {
    const server = watch("server", net.createServer());
    server.listen(`${directory}/listen`, () => server.close());
    note("main");
  },
  port_in_use() {
    const first = net.createServer().listen(0, HOST, () => {
      const second = watch("second", net.createServer()).listen(first.address().port, HOST);
      second.on("error", () => first.close());
      note("main");
    });
  },
  refused() {
    const server = net.createServer().listen(0, HOST, () => {
      const { port } = server.address();
      server.close();
      watch("client", net.connect(port, HOST));
      note("main");
    });
  },
  missing_path() {
    watch("client", net.connect(`${directory}/missing`));
    note("main");
  },
  connect_and_destroy() {
    const server = watch("server", net.createServer());
    let client;
    server.on("connection", (peer) => {
      setImmediate(() => {
        watch("peer", peer).destroy();
        client.destroy();
        server.close();
      });
    });
    server.listen(0, HOST, () => (client = watch("client", net.connect(server.address().port, HOST))));
  },
  greeting() {
    const server = watch("server", net.createServer());
    server.on("connection", (peer) => {
      watch("peer", peer).end("hello");
      server.close();
    });
    server.listen(`${directory}/greeting`, () => {
      read("client", watch("client", net.connect(server.address()))).write("");
    });
  },
  echo_and_end() {
    pair((server, client, peer) => {
      read("peer", peer).on("data", (data) => peer.write(data, () => note("peer written")));
      read("client", client).on("data", () => client.end(() => note("client ended")));
      client.write("hello", () => note("client written"));
      server.close();
      note("main");
    });
  },
  end_from_a_timer() {
    pair((server, client, peer) => {
      client.end();
      server.close();
      note("main");
    });
  },
  half_open() {
    pair((server, client, peer) => {
      read("client", client).end();
      peer.on("end", () => setImmediate(() => peer.end("late")));
      server.close();
    }, true);
  },
  destroy_with_error() {
    pair((server, client, peer) => {
      client.destroy(Object.assign(new Error(), { code: "EIO" }));
      server.close();
      note("main");
    });
  },
  write_fails_at_once() {
    pair((server, client, peer) => {
      peer.destroy();
      client.write("answered by a reset");
      client.write("fails", (error) => note(`client written ${error.code}`));
      server.close();
      note("main");
    });
  },
  reset_while_reading() {
    pair((server, client, peer) => {
      client.write("never read");
      peer.destroy();
      server.close();
    });
  },
  drain() {
    pair((server, client, peer) => {
      peer.removeAllListeners().resume();
      server.removeAllListeners().close();
      note(`write ${client.write(Buffer.alloc(16 << 20), () => note("client written"))}`);
      client.on("drain", () => client.destroy());
    });
  },
};

const logs = {};
const names = Object.keys(scenarios);
process.on("beforeExit", () => {
  const name = names.shift();
  if (name === undefined) {
    console.log(JSON.stringify(logs));
  } else {
    log = logs[name] = [];
    setImmediate(scenarios[name]);
  }
});
