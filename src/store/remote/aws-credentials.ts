// AWS's credential chain: variables, profiles, single sign-on, web identity, containers and instance roles.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Credentials } from 'aws4';
import { errorMessage } from '../../base/errors.ts';
import type { Environment } from '../../base/files.ts';
import { DIST } from '../../base/install.ts';
import { Fault } from './backend.ts';

type Keys = Credentials & { expiration?: Date | undefined };

const CHAIN_TIMEOUT_MS = 20_000;
const RENEW_EARLY_MS = 240_000;
const RENEW_EVERY_MS = 30_000;

// The SDK reads process.env, which in the server is that of whoever started it. A worker has its
// own, so each request gets the credentials that its environment names, and the SDK's memory is freed.
const CHAIN = `
const { parentPort, workerData } = require('node:worker_threads');
require(workerData).defaultProvider()().then(({ accessKeyId, secretAccessKey, sessionToken, expiration }) =>
  parentPort.postMessage({ accessKeyId, secretAccessKey, sessionToken, expiration }));`;

async function fromChain(env: Environment): Promise<Keys> {
  const workerData = `${DIST}/@aws-sdk/credential-provider-node.cjs`;
  const worker = new Worker(CHAIN, { eval: true, env: { ...env }, workerData, execArgv: [], stderr: true });
  try {
    const [keys] = await once(worker, 'message', { signal: AbortSignal.timeout(CHAIN_TIMEOUT_MS) });
    return keys as Keys;
  } catch (error) {
    // The rest of the SDK's message may quote what a credential program printed.
    const reason = /^[\w ]*/.exec(errorMessage(error))?.[0];
    throw new Fault('denied', `no AWS credentials (${reason}); a public bucket needs ?anonymous`);
  } finally {
    void worker.terminate();
  }
}

export class AwsCredentials {
  #keys: Keys | undefined;
  #renewal: Promise<Keys> | undefined;
  #renewedAt = 0;

  constructor(private readonly env: Environment) {
    const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
    if (accessKeyId && secretAccessKey) {
      this.#keys = { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN || undefined };
    }
  }

  /** Keys near their end are renewed in the background, so that no lookup waits for that. */
  async get(): Promise<Keys> {
    const left = (this.#keys?.expiration?.getTime() ?? Number.POSITIVE_INFINITY) - Date.now();
    if (!this.#keys || left <= 0) return this.#renew();
    if (left < RENEW_EARLY_MS && Date.now() - this.#renewedAt > RENEW_EVERY_MS) this.#renew().catch(() => {});
    return this.#keys;
  }

  /** The server refused them: a profile may have been given new ones since. */
  forget(): void {
    if (this.#renewedAt > 0 && Date.now() - this.#renewedAt > RENEW_EVERY_MS) this.#keys = undefined;
  }

  async #renew(): Promise<Keys> {
    this.#renewedAt = Date.now();
    this.#renewal ??= fromChain(this.env).finally(() => {
      this.#renewal = undefined;
    });
    this.#keys = await this.#renewal;
    return this.#keys;
  }
}
