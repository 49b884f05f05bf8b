// Gets kernels compiled: by the server if it will, else by the plain compiler.
import fs from 'node:fs';
import pLimit, { type LimitFunction } from 'p-limit';
import { readIfPresent } from '../base/files.ts';
import { runProgram } from '../base/run.ts';
import { temporaryFolder, temporaryParent } from '../base/temporary.ts';
import { askForAnswer } from '../server/client.ts';
import { inOldSyntax, type Recipe } from './recipe.ts';

interface Outcome {
  code: Buffer | undefined;
  messages: string;
}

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
    const reply = this.useServer ? await askForAnswer('kernel', argv, { cwd, signal }) : undefined;
    if (!reply) return this.#plainly(() => this.#runPlain(argv));
    return { code: reply.status === 0 ? reply.stdout : undefined, messages: reply.stderr.toString() };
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
