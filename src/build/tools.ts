// Runs a build step through the server or, if the server declines, with the plain tool in a child process.
import fs from 'node:fs';
import path from 'node:path';
import pLimit, { type LimitFunction } from 'p-limit';
import { errorMessage } from '../base/errors.ts';
import type { Environment } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import { runProgram } from '../base/run.ts';
import { askerOf } from '../server/client.ts';
import type { CmakeFolder } from './cmake-folder.ts';
import { writeEmbedded } from './embed.ts';
import { keepData } from './kept-data.ts';
import type { Action, CmakeBuild } from './model.ts';
import type { BuildRpc, Stepped } from './rpc.ts';

const askServer = askerOf<BuildRpc>('build');

export class Tools {
  readonly #here: LimitFunction;
  readonly #cmakeFolders = new Map<string, CmakeFolder>();

  constructor(
    private readonly root: string,
    private readonly env: Environment,
    private useServer: boolean,
    jobs: number,
  ) {
    this.#here = pLimit(jobs);
  }

  /** Undefined when the server declines or cannot be reached. */
  async ask<Topic extends keyof BuildRpc>(
    topic: Topic,
    question: BuildRpc[Topic]['ask'],
    signal: AbortSignal,
  ): Promise<BuildRpc[Topic]['answer'] | undefined> {
    signal.throwIfAborted();
    if (!this.useServer) return undefined;
    const reply = await askServer(topic, question, { cwd: this.root, env: this.env, signal });
    signal.throwIfAborted();
    // Waiting for a server that does not start is slow, so it is not tried again for every step.
    if (!reply && topic === 'checkUpToDate') this.useServer = false;
    return reply?.answer;
  }

  /** Rejects only when `signal` aborts. */
  async perform(action: Action, signal: AbortSignal): Promise<Stepped> {
    const { cmake } = action;
    const keepsData = action.kind === 'embed' && action.holdsKeptData;
    const answer = cmake || keepsData ? undefined : await this.ask('step', action, signal);
    if (answer) return answer;
    const output = path.resolve(this.root, action.output);
    try {
      if (cmake) return await this.#here(() => this.#runCmake(action, cmake, signal));
      if (keepsData) return await keepData(this.root, action, signal);
      fs.rmSync(output, { force: true });
      if (action.kind !== 'embed') return await this.#here(() => this.#run(action, signal));
      await writeEmbedded(path.resolve(this.root, action.inputs[0] ?? ''), output, signal);
      return { status: 0, messages: '', cached: false };
    } catch (error) {
      signal.throwIfAborted();
      return { status: 1, messages: `${errorMessage(error)}\n`, cached: false };
    }
  }

  async #runCmake(action: Action, plan: CmakeBuild, signal: AbortSignal): Promise<Stepped> {
    const { CmakeFolder } = await import('./cmake-folder.ts');
    // CMake would write any other name of the working folder into its files.
    const env = { PWD: this.root, ...action.env };
    const open = (): CmakeFolder => new CmakeFolder(this.root, plan, { ...this.env, ...env });
    const folder = memoized(this.#cmakeFolders, plan.folder, open);
    const run = (argv: string[]): Promise<Stepped> => this.#run({ ...action, argv, env }, signal);
    return action.argv === plan.configure ? folder.configure(run) : folder.build(action.argv, run);
  }

  async #run({ argv, env: own }: Action, signal: AbortSignal): Promise<Stepped> {
    const env = { ...this.env, ...own };
    const { status, killedBy, error, printed } = await runProgram(argv, { cwd: this.root, env, signal });
    signal.throwIfAborted();
    const ending = error ? `${error.message}\n` : killedBy ? `${argv[0]} was stopped by ${killedBy}\n` : '';
    return { status: ending ? 1 : status, messages: printed() + ending, cached: false };
  }
}
