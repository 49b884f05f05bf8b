// Gets kernels compiled: by the server if it will, else by the plain compiler.
import fs from 'node:fs';
import pLimit, { type LimitFunction } from 'p-limit';
import { readIfPresent } from '../base/files.ts';
import { runProgram } from '../base/run.ts';
import { temporaryFolder, temporaryParent } from '../base/temporary.ts';
import { askerOf } from '../server/client.ts';
import { inOldSyntax, type Recipe } from './recipe.ts';

interface Outcome {
  code: Buffer | undefined;
  messages: string;
}

export interface KernelRpc {
  /** The question is a compile without `-o`, its source last. */
  compile: { ask: string[]; answer: Outcome };
}

const askServer = askerOf<KernelRpc>('kernel');

export class KernelCompiler {
  /** The server has its own scheduler. This holds back only what runs without it. */
  readonly #plainly: LimitFunction;
  readonly #oldCompilers = new Set<string | undefined>();

  constructor(
    private readonly cwd: string,
    jobs: number,
    private readonly useServer: boolean,
    private readonly signal: AbortSignal,
  ) {
    this.#plainly = pLimit(jobs);
  }

  /** Throws the compiler's messages if it fails. */
  async compile(recipe: Recipe): Promise<Buffer> {
    const [program] = recipe.argv;
    const old = recipe.codeObjectVersion <= 3 && this.#oldCompilers.has(program);
    const { code, messages } = await this.#run(old ? inOldSyntax(recipe) : recipe.argv);
    if (code) return code;
    if (!old && recipe.codeObjectVersion <= 3 && /unknown argument.*-mcode-object-version/.test(messages)) {
      this.#oldCompilers.add(program);
      return this.compile(recipe);
    }
    throw new Error(messages.trim() || `${program} made no code object`);
  }

  async #run(argv: string[]): Promise<Outcome> {
    const { cwd, signal } = this;
    const reply = this.useServer ? await askServer('compile', argv, { cwd, signal }) : undefined;
    return reply?.answer ?? this.#plainly(() => this.#runPlain(argv));
  }

  async #runPlain(argv: string[]): Promise<Outcome> {
    const { cwd, signal } = this;
    const folder = temporaryFolder(temporaryParent(), 'kernel');
    const object = `${folder}/kernel.o`;
    try {
      const { status, error, printed } = await runProgram([...argv, '-o', object], { cwd, signal });
      signal.throwIfAborted();
      return { code: status === 0 ? readIfPresent(object) : undefined, messages: error?.message ?? String(printed()) };
    } finally {
      fs.rmSync(folder, { recursive: true, force: true });
    }
  }
}
