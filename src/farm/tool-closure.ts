import { settledOrAborted } from '../base/aborts.ts';
import { digestOfRecord } from '../base/digest.ts';
import { under } from '../base/files.ts';
import { findProgram } from '../base/programs.ts';
import { isInstalled } from '../base/roots.ts';
import { runLocally } from '../engine/local.ts';
import type { Executed, StepContext, Task } from '../engine/types.ts';
import { keyedVariables } from '../inputs/environment.ts';
import type { Access, Finished } from '../inputs/trace.ts';
import { elfKindOf, loaderOf } from './elf-kind.ts';
import { type InputRoot, isOfTheKernel, type Need } from './input-root.ts';

/** Never sent: files that describe this machine's users, time zone and processor. Compilers work without them. */
export const WITHHELD =
  /^\/etc\/(passwd|group|nsswitch\.conf|localtime)$|\/glibc-hwcaps\/[\w-]+(\/([^/]+\.so[.\d]*)?)?$/;
const FAILURES_IN_A_ROW = 3;
const GIVEN_UP_MS = 60_000;

export function needOf({ kind }: Access): Need {
  return kind === 'd' ? 'list' : kind === 'r' || kind === 'x' ? 'read' : 'look';
}

export class ToolClosure {
  /** `unit` is set for a project file that only one translation unit has needed so far. Only that unit is sent it. */
  readonly #paths = new Map<string, { needs: Set<Need>; unit: string | undefined }>();
  /** Pending while a step runs locally to find the files that its remote run lacked. */
  learning: Promise<unknown> | undefined;
  /** Incremented after each local run that the closure learns from. */
  version = 0;
  /** A tool is a script. The step then runs locally, since on a worker it would get the worker's interpreter. */
  runsScript = false;
  #discovery: Promise<void> | undefined;
  #discovered = false;
  #failures = 0;
  #failedAt = 0;

  /** True for `GIVEN_UP_MS` after several remote runs in a row have failed. Then the farm is tried again. */
  get keepsFailing(): boolean {
    return this.#failures >= FAILURES_IN_A_ROW && Date.now() - this.#failedAt < GIVEN_UP_MS;
  }

  succeeded(): void {
    this.#failures = 0;
  }

  failed(): void {
    this.#failures += 1;
    this.#failedAt = Date.now();
  }

  addTo(inputRoot: InputRoot, forUnit: string): void {
    for (const [file, { needs, unit = forUnit }] of this.#paths) {
      if (unit === forUnit) for (const need of needs) inputRoot.add(file, need);
    }
  }

  /** Adds the files opened by the local rerun of a step that lacked one on the farm. `given` was its input root. */
  learnFromLocalRun({ session }: Task, running: Promise<Executed>, given: InputRoot | undefined): Promise<Executed> {
    this.failed();
    const learning = running
      .then(({ run }) => this.#learn(session, run, given))
      .catch(() => {})
      .finally(() => {
        if (this.learning === learning) this.learning = undefined;
      });
    this.learning = learning;
    return running;
  }

  #learn(session: StepContext, { accesses }: Finished, given?: InputRoot): void {
    const written = new Set(accesses.filter(({ kind }) => kind === 'w').map(({ path }) => path));
    for (const access of accesses) {
      const { kind, path: file, state } = access;
      const [need, absent] = [needOf(access), state === '-' && kind !== 'l'];
      if (absent || kind === 'u' || written.has(file) || isOfTheKernel(file) || WITHHELD.test(file)) continue;
      if (/\/kiln-steps-[^/]+(\/|$)/.test(file) || given?.compare(file, need).same) continue;
      if (kind === 'x' && elfKindOf(session.engine.files, under(session.request.cwd, file)) === 'data')
        this.runsScript = true;
      const known = this.#paths.get(file);
      const ofTheProject = given && !isInstalled(session.resolver.roots.text.mask(file));
      const unit = ofTheProject && (!known || known.unit === session.unit) ? session.unit : undefined;
      this.#paths.set(file, { needs: (known?.needs ?? new Set<Need>()).add(need), unit });
    }
    this.version += 1;
  }

  /**
   * Traces the tools locally to seed the closure, once for all steps of this kind. If the request that does so is
   * cancelled, the next caller takes over.
   */
  async discoverToolInputs(task: Task): Promise<void> {
    while (this.#discovery) await settledOrAborted(this.#discovery, task.signal);
    if (this.#discovered) return;
    this.#discovery = this.#discoverToolInputs(task).finally(() => {
      this.#discovery = undefined;
    });
    await this.#discovery;
  }

  async #discoverToolInputs(task: Task): Promise<void> {
    const { session, step } = task;
    const { env, argv, remoteInputs } = step;
    const commands = (remoteInputs?.discoveryCommands ?? []).map((words) => ({ argv: words, env }));
    for (const name of new Set([argv[0] ?? '', ...(remoteInputs?.programs ?? [])])) {
      const program = findProgram(name, env, session.request.cwd);
      if (!program) continue;
      this.#paths.set(program, { needs: new Set(['read']), unit: undefined });
      if (elfKindOf(session.engine.files, program) === 'data') this.runsScript = true;
      // With this variable the dynamic loader opens the program's libraries and exits without running it.
      else if (loaderOf(program)) commands.push({ argv: [program], env: { ...env, LD_TRACE_LOADED_OBJECTS: '1' } });
    }
    const quick = { name: 'discovery', downstreamSteps: [step.name, ...(step.downstreamSteps ?? [])] };
    for (const command of commands)
      this.#learn(session, (await runLocally({ ...task, step: { ...quick, ...command } })).run);
    this.#discovered = true;
  }
}

/** Steps with the same key are of one kind, and share a closure. */
export function closureKeyOf({
  session: { request, resolver },
  step: { name, argv, env, remoteInputs },
}: Task): string {
  const locale = [env.LANG, env.LC_ALL, env.LC_CTYPE, env.LC_MESSAGES, env.LANGUAGE];
  const where = [request.cwd, env.PATH, keyedVariables(env, resolver.roots, false), locale];
  return digestOfRecord([name.split(' ')[0], argv[0], remoteInputs?.programs, where]);
}
