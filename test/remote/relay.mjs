// Stands between Kiln and a server, to be the network that is slow, hangs or breaks.
import { once } from 'node:events';
import net from 'node:net';

export class Relay {
  /** Added to each round trip, the one that opens a connection included. */
  delayMs = 0;
  /** Towards the client. */
  bytesPerMs = Number.POSITIVE_INFINITY;
  /** Takes what it is sent and answers nothing. */
  hangs = false;
  /** Called when this many bytes have passed. The relay then stays silent on that connection. */
  trip = { afterBytes: Number.POSITIVE_INFINITY, action: () => {} };
  bytes = { up: 0, down: 0 };
  /** How often the server has spoken after the client. */
  roundTrips = 0;
  #lastDirection = 'down';
  #sockets = new Set();
  #server = net.createServer({ noDelay: true }, (client) => this.#relay(client));

  static async to(port) {
    const relay = new Relay();
    relay.target = port;
    await once(relay.#server.listen(0, '127.0.0.1'), 'listening');
    relay.port = relay.#server.address().port;
    return relay;
  }

  /** A server's URL, through this relay. */
  reroute(url) {
    return url.replace(`:${this.target}`, `:${this.port}`);
  }

  cut() {
    for (const socket of this.#sockets) socket.destroy();
  }

  stop() {
    this.#server.close();
    this.cut();
  }

  #relay(client) {
    const server = net.connect({ port: this.target, host: '127.0.0.1', noDelay: true });
    const openAt = performance.now() + this.delayMs;
    let silent = false;
    for (const [direction, from, to] of [
      ['up', client, server],
      ['down', server, client],
    ]) {
      let queue = Promise.resolve();
      let freeAt = openAt;
      const later = (action, bytes = 0) => {
        freeAt = Math.max(freeAt, performance.now()) + (direction === 'down' ? bytes / this.bytesPerMs : 0);
        const due = freeAt + this.delayMs / 2;
        const wait = () => due > performance.now() && new Promise((done) => setTimeout(done, due - performance.now()));
        queue = queue.then(wait).then(action);
      };
      this.#sockets.add(from);
      from.on('error', () => {}).on('close', () => later(() => this.#sockets.delete(from) && to.end()));
      from.on('data', (piece) => {
        if (this.hangs || silent) return;
        if (direction === 'down' && this.#lastDirection === 'up') this.roundTrips += 1;
        this.#lastDirection = direction;
        this.bytes[direction] += piece.length;
        if (this.bytes.up + this.bytes.down < this.trip.afterBytes) return later(() => to.write(piece), piece.length);
        silent = true;
        this.trip.afterBytes = Number.POSITIVE_INFINITY;
        this.trip.action();
      });
    }
  }
}
