// Stands before a real worker: notes every call, and lets a test answer some of them itself.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import grpc from '@grpc/grpc-js';
import { CALLS, decoded, encoded } from './specification.mjs';

const asIs = (bytes) => bytes;
const LARGE = { 'grpc.max_receive_message_length': -1, 'grpc.enable_http_proxy': 0 };

export class Front {
  /** `{ name, request, about }` for the first message of each call. */
  calls = [];
  /** The hash of each blob that was sent. */
  uploads = [];
  /**
   * By call name. A handler gets the request and `{ reply, end, refuse, pass }`; `pass(request, change)`
   * hands the call to the worker, and `change` may replace each reply. `lastReply()` asks the worker on the side.
   */
  handlers = {};
  #server = new grpc.Server(LARGE);

  static async before(worker) {
    const front = new Front();
    front.worker = worker;
    front.client = new grpc.Client(`127.0.0.1:${worker.port}`, grpc.credentials.createInsecure(), LARGE);
    for (const [name, { path }] of Object.entries(CALLS)) {
      front.#server.register(path, (call) => front.#serve(name, call), asIs, asIs, 'bidi');
    }
    front.port = await new Promise((resolve, reject) =>
      front.#server.bindAsync('127.0.0.1:0', grpc.ServerCredentials.createInsecure(), (error, port) =>
        error ? reject(error) : resolve(port),
      ),
    );
    front.url = `grpc://127.0.0.1:${front.port}`;
    return front;
  }

  stop() {
    this.#server.forceShutdown();
    this.client.close();
  }

  named(name) {
    return this.calls.filter((call) => call.name === name);
  }

  pathOf(hash) {
    return `${this.worker.cas}/${hash.slice(0, 2)}/${hash}`;
  }

  stored(type, { hash }) {
    return decoded(type, fs.readFileSync(this.pathOf(hash)));
  }

  store(type, message) {
    const bytes = encoded(type, message);
    const hash = createHash('sha256').update(bytes).digest('hex');
    fs.mkdirSync(`${this.worker.cas}/${hash.slice(0, 2)}`, { recursive: true });
    fs.writeFileSync(this.pathOf(hash), bytes);
    return { hash, sizeBytes: bytes.length };
  }

  #serve(name, call) {
    const types = CALLS[name];
    let over = false;
    let first;
    const finish = (action) => {
      if (!over) action();
      over = true;
    };
    const tools = {
      reply: (message) => over || call.write(encoded(types.reply, message)),
      end: () => finish(() => call.end()),
      refuse(code, message, details = []) {
        const metadata = new grpc.Metadata();
        metadata.set('grpc-status-details-bin', encoded('google.rpc.Status', { code, message, details }));
        finish(() => call.emit('error', { code, details: message, metadata }));
      },
      lastReply: () =>
        new Promise((resolve) => {
          let last;
          const upstream = this.client.makeBidiStreamRequest(types.path, asIs, asIs, call.metadata);
          upstream.on('data', (bytes) => {
            last = decoded(types.reply, bytes);
          });
          upstream.on('end', () => resolve(last)).end(first);
        }),
      pass: (request, change) => {
        const upstream = this.client.makeBidiStreamRequest(types.path, asIs, asIs, call.metadata);
        upstream.on('data', (bytes) => {
          const reply = decoded(types.reply, bytes);
          tools.reply(change?.(reply) ?? reply);
        });
        upstream.on('error', ({ code, details }) => tools.refuse(code, details)).on('end', tools.end);
        upstream.write(encoded(types.request, request));
        call.on('cancelled', () => upstream.cancel());
        if (name === 'Write') call.pipe(upstream);
        else upstream.end();
      },
    };
    call.once('data', (bytes) => {
      first = bytes;
      const request = decoded(types.request, bytes);
      const [about] = call.metadata.get('build.bazel.remote.execution.v2.requestmetadata-bin');
      this.calls.push({ name, request, about: about && decoded('RequestMetadata', about) });
      if (name === 'Write') this.uploads.push(request.resourceName.split('/').at(-2));
      if (name === 'BatchUpdateBlobs') this.uploads.push(...request.requests.map(({ digest }) => digest.hash));
      (this.handlers[name] ?? ((message) => tools.pass(message)))(request, tools);
    });
  }
}
