// S3 and the servers that speak its protocol.
import aws4 from 'aws4';
import type { Environment } from '../../base/files.ts';
import { AwsCredentials } from './aws-credentials.ts';
import { type Backend, Fault, type Payload, payloadOf, type Sink, type Watch } from './backend.ts';
import { withDeadline } from './deadline.ts';
import { type Location, type Options, prefixOf } from './location.ts';
import { encodePath, refusal, WebClient, type WebReply, type WebRequest } from './web.ts';

const PART_BYTES = 16 << 20;
const ABORT_TIMEOUT_MS = 2000;

type Call = Partial<Pick<WebRequest, 'body' | 'sink' | 'headers'>> & { query?: string };

const element = (name: string, xml: string): string => new RegExp(`<${name}>([^<]*)<`).exec(xml)?.[1] ?? '';

/** Only the code: the rest of an error document repeats the access key and the signature. */
function faultOf(reply: WebReply): Fault {
  const code = element('Code', reply.text).slice(0, 60);
  const { kind, message } = refusal(reply, code || undefined);
  const refined = /Quota|StorageFull|TooLarge/.test(code) ? 'full' : /Token/.test(code) ? 'denied' : kind;
  return new Fault(refined, message, code === 'AccessDenied');
}

/** For the request that creates an object. S3 refuses these headers on reads and on an upload's parts. */
function encryptionHeaders({ sse, sse_kms_key: key }: Options): Record<string, string> {
  const header = 'x-amz-server-side-encryption';
  if (key) return { [header]: sse ?? 'aws:kms', [`${header}-aws-kms-key-id`]: key };
  return sse ? { [header]: sse } : {};
}

export class S3Backend implements Backend {
  readonly #client: WebClient;
  readonly #endpoint: string | undefined;
  readonly #credentials: AwsCredentials | undefined;
  #region: string;

  private constructor(
    private readonly location: Location,
    env: Environment,
  ) {
    const { user, password, options } = location;
    this.#client = new WebClient({ ca: env.AWS_CA_BUNDLE || undefined, ...options });
    this.#endpoint = options.endpoint || env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL;
    this.#region = options.region || env.AWS_REGION || env.AWS_DEFAULT_REGION || 'us-east-1';
    const source = user ? { AWS_ACCESS_KEY_ID: user, AWS_SECRET_ACCESS_KEY: password } : env;
    if (user && !password) throw new Fault('denied', 'the URL has an access key but no secret key');
    this.#credentials = options.anonymous ? undefined : new AwsCredentials(source);
  }

  /** Finding credentials can take longer than a lookup is allowed to. */
  static async open(location: Location, env: Environment): Promise<S3Backend> {
    const backend = new S3Backend(location, env);
    await backend.#credentials?.get();
    return backend;
  }

  async get(name: string, sink: Sink, watch: Watch): Promise<boolean> {
    const reply = await this.#send('GET', name, { sink }, watch);
    if (reply.status === 200) return true;
    if (reply.status === 404 && element('Code', reply.text) !== 'NoSuchBucket') return false;
    throw faultOf(reply);
  }

  /** A refusal has no body to explain it. The upload that follows will have one. */
  async has(name: string, watch: Watch): Promise<boolean> {
    return (await this.#send('HEAD', name, {}, watch)).ok;
  }

  async put(name: string, body: Payload, watch: Watch): Promise<void> {
    const creation = { headers: encryptionHeaders(this.location.options), body };
    if (body.size <= PART_BYTES) return void (await this.#must('PUT', name, creation, watch));
    const opening = { ...creation, query: 'uploads=', body: payloadOf(Buffer.alloc(0)) };
    const started = await this.#must('POST', name, opening, watch);
    const query = `uploadId=${encodeURIComponent(element('UploadId', started.text))}`;
    try {
      const parts: string[] = [];
      for (let start = 0; start < body.size; start += PART_BYTES) {
        const number = parts.length + 1;
        const part: Payload = {
          size: Math.min(PART_BYTES, body.size - start),
          read: (from, to) => body.read(start + from, start + to),
        };
        const call = { query: `partNumber=${number}&${query}`, body: part };
        const { headers } = await this.#must('PUT', name, call, watch);
        parts.push(`<Part><PartNumber>${number}</PartNumber><ETag>${headers.etag}</ETag></Part>`);
      }
      const list = Buffer.from(`<CompleteMultipartUpload>${parts.join('')}</CompleteMultipartUpload>`);
      await this.#must('POST', name, { query, body: payloadOf(list) }, watch);
    } catch (error) {
      // Parts that are left behind are charged for.
      await withDeadline(ABORT_TIMEOUT_MS, (own) => this.#send('DELETE', name, { query }, own)).catch(() => {});
      throw error;
    }
  }

  close(): void {
    this.#client.close();
  }

  #urlOf(name: string, query: string | undefined): URL {
    const { host: bucket, options } = this.location;
    const domain = this.#region.startsWith('cn-') ? 'amazonaws.com.cn' : 'amazonaws.com';
    const { protocol, host, pathname } = new URL(this.#endpoint || `https://s3.${this.#region}.${domain}`);
    // A bucket with a dot in its name would not match Amazon's certificate.
    const inHost = options.virtual_host ?? (!this.#endpoint && !bucket.includes('.'));
    const base = `${protocol}//${inHost ? `${bucket}.` : ''}${host}${pathname.replace(/\/$/, '')}`;
    const path = encodePath(`${inHost ? '' : `/${bucket}`}/${prefixOf(this.location)}${name}`);
    return new URL(`${base}${path}${query ? `?${query}` : ''}`);
  }

  /** Completing an upload can fail inside a 200 reply. */
  async #must(method: string, name: string, call: Call, watch: Watch): Promise<WebReply> {
    const reply = await this.#send(method, name, call, watch);
    if (!reply.ok || reply.text.includes('<Error>')) throw faultOf(reply);
    return reply;
  }

  async #send(method: string, name: string, call: Call, watch: Watch, redirected = false): Promise<WebReply> {
    const { query, body, sink } = call;
    const keys = await this.#credentials?.get();
    const region = this.#region;
    const url = this.#urlOf(name, query);
    // Readers check every digest, so hashing the body once more for the signature would add nothing.
    const unsigned = { ...call.headers, 'X-Amz-Content-Sha256': 'UNSIGNED-PAYLOAD' };
    const target = { service: 's3', region, method, host: url.host, path: url.pathname + url.search };
    const headers = (keys && aws4.sign({ ...target, headers: unsigned }, keys).headers) ?? {};
    const reply = await this.#client.send({ method, url, headers, body, sink }, watch);
    if (reply.ok) return reply;
    // Amazon names the bucket's region when it is asked in another.
    const actual = String(reply.headers['x-amz-bucket-region'] ?? element('Region', reply.text));
    if (!redirected && actual !== region && /^[\w-]+$/.test(actual)) {
      this.#region = actual;
      return this.#send(method, name, call, watch, true);
    }
    if (/Token|InvalidAccessKeyId/.test(element('Code', reply.text))) this.#credentials?.forget();
    return reply;
  }
}
