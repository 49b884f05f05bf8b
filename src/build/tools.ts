// Runs a build step through the server or, if the server declines, with the plain tool in a child process.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import pLimit, { type LimitFunction } from 'p-limit';
import { errorMessage } from '../base/errors.ts';
import type { Environment } from '../base/files.ts';
import { askForWork } from '../server/client.ts';
import { writeEmbedded } from './embed.ts';
import type { Action } from './model.ts';
import type { BuildRpc, Stepped } from './rpc.ts';

const MAX_MESSAGE_BYTES = 8 << 20;

export class Tools {
  #useServer: boolean;
  readonly #here: LimitFunction;

  constructor(
    private readonly root: string,
    private readonly env: Environment,
    cache: boolean,
    jobs: number,
  ) {
    this.#here = pLimit(jobs);
    this.#useServer = cache;
  }

  /** Undefined when the server declines or cannot be reached. */
  async ask<Topic extends keyof BuildRpc>(
    topic: Topic,
    question: BuildRpc[Topic]['ask'],
    signal: AbortSignal,
  ): Promise<BuildRpc[Topic]['answer'] | undefined> {
    signal.throwIfAborted();
    if (!this.#useServer) return undefined;
    const caller = { cwd: this.root, env: this.env, signal };
    const reply = await askForWork('build', [topic, JSON.stringify(question)], caller).catch(() => undefined);
    signal.throwIfAborted();
    // Waiting for a server that does not start is slow, so it is not tried again for every step.
    if (!reply && topic === 'checkUpToDate') this.#useServer = false;
    return reply?.stdout.length ? JSON.parse(reply.stdout.toString()) : undefined;
  }

  /** Rejects only when `signal` aborts. */
  async perform(action: Action, signal: AbortSignal): Promise<Stepped> {
    if (action.kind === 'cmake') return this.#here(() => this.#run(action.argv, signal));
    const answer = await this.ask('step', action, signal);
    if (answer) return answer;
    const output = path.resolve(this.root, action.output);
    try {
      fs.rmSync(output, { force: true });
      if (action.kind !== 'embed') return await this.#here(() => this.#run(action.argv, signal));
      await writeEmbedded(path.resolve(this.root, action.inputs[0] ?? ''), output, signal);
      return { status: 0, messages: '', cached: false };
    } catch (error) {
      signal.throwIfAborted();
      return { status: 1, messages: `${errorMessage(error)}\n`, cached: false };
    }
  }

  #run([program = '', ...args]: string[], signal: AbortSignal): Promise<Stepped> {
    signal.throwIfAborted();
    // In its own process group, so that killing it kills its descendants too.
    const child = spawn(program, args, {
      cwd: this.root,
      env: this.env,
      detached: true,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    const chunks: Buffer[] = [];
    let size = 0;
    const keep = (chunk: Buffer): void => {
      size += chunk.length;
      if (size <= MAX_MESSAGE_BYTES) chunks.push(chunk);
    };
    const pipes = [child.stdout.on('data', keep), child.stderr.on('data', keep)];
    const kill = (): void => {
      try {
        if (child.pid) process.kill(-child.pid, 'SIGKILL');
      } catch {
        // It has already ended.
      }
      for (const pipe of pipes) pipe.destroy();
    };
    signal.addEventListener('abort', kill);
    return new Promise((resolve, reject) => {
      child.on('error', (error) => keep(Buffer.from(`${error.message}\n`)));
      child.on('close', (status, killedBy) => {
        signal.removeEventListener('abort', kill);
        if (signal.aborted) return reject(signal.reason);
        const messages = Buffer.concat(chunks).toString() + (killedBy ? `${program} was stopped by ${killedBy}\n` : '');
        resolve({ status: status ?? 1, messages, cached: false });
      });
    });
  }
}
