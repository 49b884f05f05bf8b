// Any server that answers GET, HEAD and PUT. Folders are made with MKCOL where WebDAV asks for that.
import type { OutgoingHttpHeaders } from 'node:http';
import { digestOf } from '../../base/digest.ts';
import { type Backend, Fault, type Payload, type Sink, type Watch } from './backend.ts';
import { headersOf } from './headers.ts';
import { type Location, prefixOf } from './location.ts';
import { encodePath, refusal, WebClient, type WebReply } from './web.ts';

const MAX_REDIRECTS = 3;
/** RFC 4918 says 409 for a missing parent; some servers say 404, and Apache 403. */
const NO_PARENT = [403, 404, 409];

export class HttpBackend implements Backend {
  readonly #client: WebClient;
  /** For other servers that a redirect leads to: it has no client certificate. */
  readonly #anonymous: WebClient;
  readonly #headers: OutgoingHttpHeaders;
  readonly #origin: string;

  constructor(private readonly location: Location) {
    const { tls, host, port, options } = location;
    this.#client = new WebClient(options);
    this.#anonymous = new WebClient({ ca: options.ca });
    this.#headers = headersOf(location);
    this.#origin = `${tls ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}${port ? `:${port}` : ''}`;
  }

  async get(name: string, sink: Sink | undefined, watch: Watch): Promise<boolean> {
    const method = sink ? 'GET' : 'HEAD';
    let url = this.#urlOf(name);
    const { origin } = url;
    for (let redirects = 0; ; redirects++) {
      // Credentials are for the server that the user named, not for wherever it points.
      const [client, headers] = url.origin === origin ? [this.#client, this.#headers] : [this.#anonymous, {}];
      const reply = await client.send({ method, url, headers, sink }, watch);
      const { status } = reply;
      if (status === 200) return true;
      if ([204, 404, 410].includes(status) || (method === 'HEAD' && [405, 501].includes(status))) return false;
      if (!reply.headers.location || status >= 400 || redirects === MAX_REDIRECTS) throw refusal(reply);
      const next = new URL(reply.headers.location, url);
      if (url.protocol === 'https:' && next.protocol !== 'https:')
        throw new Fault('failed', 'it redirects from https to a URL without TLS, which is not followed');
      url = next;
    }
  }

  has(name: string, watch: Watch): Promise<boolean> {
    return this.get(name, undefined, watch);
  }

  async put(name: string, body: Payload, watch: Watch): Promise<void> {
    const url = this.#urlOf(name);
    const headers = { 'content-type': 'application/octet-stream', ...this.#headers };
    const send = (): Promise<WebReply> => this.#client.send({ method: 'PUT', url, headers, body }, watch);
    // A server that refuses a large body may hang up before its refusal has been read.
    let reply = await send().catch(async (error) => {
      if (!(await this.#makeFolder(new URL('.', url), watch))) throw error;
      return send();
    });
    if (NO_PARENT.includes(reply.status)) {
      await this.#makeFolder(new URL('.', url), watch);
      reply = await send();
    }
    if (!reply.ok) throw refusal(reply);
  }

  close(): void {
    this.#client.close();
    this.#anonymous.close();
  }

  #urlOf(name: string): URL {
    const { path, options } = this.location;
    const full = prefixOf(this.location) + name;
    // Bazel's servers take only ac/DIGEST, and a flat one makes no folders.
    const layouts: Record<string, string> = { bazel: `ac/${digestOf(full)}`, flat: full.replaceAll('/', '-') };
    const placed = layouts[options.layout ?? ''] ?? full;
    return new URL(this.#origin + encodePath(`${path.replace(/\/$/, '')}/${placed}`));
  }

  async #makeFolder(url: URL, watch: Watch): Promise<boolean> {
    const make = (): Promise<WebReply> => this.#client.send({ method: 'MKCOL', url, headers: this.#headers }, watch);
    const reply = await make();
    if (![404, 409].includes(reply.status) || url.pathname === '/') return reply.ok;
    await this.#makeFolder(new URL('..', url), watch);
    return (await make()).ok;
  }
}
