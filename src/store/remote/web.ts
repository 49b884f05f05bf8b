// HTTP requests for the S3 and WebDAV back ends: connections kept open, bodies streamed both ways.
import http from 'node:http';
import https from 'node:https';
import { Readable } from 'node:stream';
import { errorCode } from '../../base/errors.ts';
import { Fault, type FaultKind, type Payload, piecesIn, type Sink, type Watch } from './backend.ts';
import type { Options } from './location.ts';
import { tlsOptions } from './tls.ts';

export interface WebRequest {
  method: string;
  url: URL;
  headers: http.OutgoingHttpHeaders;
  body?: Payload | undefined;
  /** Takes the body of a 200 reply. */
  sink?: Sink | undefined;
}

export interface WebReply {
  status: number;
  ok: boolean;
  headers: http.IncomingHttpHeaders;
  /** The start of a body that no sink took. */
  text: string;
}

const MAX_TEXT = 64 << 10;
const PIECE_BYTES = 256 << 10;
const STATUSES: [number[], FaultKind][] = [
  [[401, 403, 405], 'denied'],
  [[413, 507], 'full'],
  [[502, 503, 504], 'unreachable'],
];

export function refusal({ status }: WebReply, detail = http.STATUS_CODES[status] ?? ''): Fault {
  return new Fault(STATUSES.find(([codes]) => codes.includes(status))?.[1] ?? 'failed', `HTTP ${status} ${detail}`);
}

export function encodePath(path: string): string {
  return encodeURIComponent(path)
    .replaceAll('%2F', '/')
    .replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}

export class WebClient {
  readonly #plain = new http.Agent({ keepAlive: true });
  readonly #secure: https.Agent;

  constructor(options: Options) {
    this.#secure = new https.Agent({ keepAlive: true, ...tlsOptions(options) });
  }

  async send(request: WebRequest, watch: Watch): Promise<WebReply> {
    const response = await this.#start(request, watch);
    const status = response.statusCode ?? 0;
    const sink = status === 200 ? request.sink : undefined;
    let text = '';
    for await (const piece of response as AsyncIterable<Buffer>) {
      watch.moved(piece.length);
      if (sink) sink(piece);
      else text += piece.toString();
      if (text.length > MAX_TEXT) break;
    }
    return { status, ok: status >= 200 && status < 300, headers: response.headers, text };
  }

  close(): void {
    this.#plain.destroy();
    this.#secure.destroy();
  }

  #start(request: WebRequest, watch: Watch): Promise<http.IncomingMessage> {
    const { method, url, body } = request;
    const [transport, agent] = url.protocol === 'https:' ? [https, this.#secure] : [http, this.#plain];
    const headers = { ...request.headers, ...(body && { 'content-length': body.size }) };
    return new Promise((resolve, reject) => {
      const outgoing = transport.request(url, { method, headers, agent, signal: watch.signal });
      const source = body && Readable.from(piecesIn(body, PIECE_BYTES), { objectMode: false });
      let answered = false;
      outgoing.on('response', (response) => {
        answered = true;
        // A refusal can come before the body has gone, and the caller may then close its file.
        source?.destroy();
        response.once('close', () => outgoing.writableEnded || outgoing.destroy());
        resolve(response);
      });
      outgoing.on('error', (error) => {
        source?.destroy();
        if (answered) return;
        // The server closed an idle connection just as it was taken up again.
        const stale = outgoing.reusedSocket && /^(ECONNRESET|EPIPE)$/.test(errorCode(error) ?? '');
        if (stale) resolve(this.#start(request, watch));
        else reject(error);
      });
      if (!source) return void outgoing.end();
      source.on('error', (error) => outgoing.destroy(error)).pipe(outgoing);
      source.on('data', (piece: Buffer) => watch.moved(piece.length));
    });
  }
}
