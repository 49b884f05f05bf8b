// A plan's commands, wired into a graph by the temporary files that they name.

import path from 'node:path';
import { type Deferred, deferred, never } from '../base/aborts.ts';
import { fileHolds, under } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import { asBytes, type ByteString } from '../base/roots.ts';
import type { Artifact, Output } from '../engine/artifact.ts';
import { Bypass, StepFailed, Unsplittable } from '../engine/bypass.ts';
import type { Session } from '../engine/session.ts';
import type { Messages, PlainCost } from '../engine/types.ts';
import { HERE } from '../inputs/trace.ts';
import { joinCosts, joinMessages } from './join.ts';

/** A command, rewritten to work in its own folder under names that do not depend on the rest of the plan. */
export interface PlannedCommand {
  argv: string[];
  /** Local name by planned path, for the temporary files that earlier commands make. */
  reads: Map<string, string>;
  /** Local name by planned path, for temporary files and the user's outputs. */
  makes: Map<string, string>;
  /** The planned paths in `makes` that are the user's outputs. */
  finals: string[];
}

export interface Wiring {
  /** Matches each temporary path in an argument. */
  temporaries: RegExp;
  /** The local name for a temporary file; `clash` counts earlier files that wanted the same one. */
  localName(planned: string, clash: number): string;
  /** Matches an option that names an output, with the `=` if the value is joined. */
  outputOption: RegExp;
  /** Whether the command writes its output's base name into it. */
  recordsName?(argv: readonly string[]): boolean;
}

/** The start of the local name of each of the user's outputs. */
const OUTPUT = 'output';

/** `made` holds the files named so far: the first command to name a temporary one makes it. */
export function wire(argv: readonly string[], made: Set<string>, wiring: Wiring, redirect = true): PlannedCommand {
  const command: PlannedCommand = { argv: [], reads: new Map(), makes: new Map(), finals: [] };
  const clashes = new Map<string, number>();
  const local = (planned: string): string => {
    const files = made.has(planned) ? command.reads : command.makes;
    if (!files.has(planned)) {
      const wanted = wiring.localName(planned, 0);
      const clash = clashes.get(wanted) ?? 0;
      clashes.set(wanted, clash + 1);
      files.set(planned, wiring.localName(planned, clash));
    }
    return `${HERE}/${files.get(planned)}`;
  };
  command.argv = argv.map((arg, at) => {
    const rewritten = arg.replace(wiring.temporaries, (planned) => local(planned));
    const joined = wiring.outputOption.exec(arg)?.[0] ?? '';
    const follows = wiring.outputOption.exec(argv[at - 1] ?? '')?.[0].endsWith('=') === false;
    if (rewritten !== arg) return rewritten;
    if (!(follows || joined.endsWith('='))) {
      // The user's outputs are written last, so a step that checks one, as ptxas does after `-ptx`, is given it too.
      if (!made.has(arg)) return arg;
      if (!command.reads.has(arg)) command.reads.set(arg, `${OUTPUT}-read${command.reads.size}${path.extname(arg)}`);
      return `${HERE}/${command.reads.get(arg)}`;
    }
    const final = follows ? arg : arg.slice(joined.length);
    command.finals.push(final);
    if (!redirect) return arg;
    const numbered = `${OUTPUT}${command.finals.length}${path.extname(final)}`;
    command.makes.set(final, wiring.recordsName?.(argv) ? path.basename(final) : numbered);
    return `${follows ? '' : joined}${HERE}/${command.makes.get(final)}`;
  });
  for (const planned of command.makes.keys()) made.add(planned);
  return command;
}

/** What a command gave, by local name. */
export interface Done<File extends Artifact> extends Messages, PlainCost {
  outputs: Record<string, File>;
  status: number;
  uncacheableReason?: string | undefined;
}

/** How the driver behaves when a command fails. */
export interface Failures<Command> {
  /** Whether the failure is given to the user as it is. Any other is thrown. */
  mayReport(command: Command, run: StepFailed['run']): boolean;
  /** The commands that the driver runs side by side, in turn. By default it runs one at a time. */
  rounds?: Command[][] | undefined;
}

export interface Ended<Command, Result> extends Messages, PlainCost {
  status: number;
  outputs: Output[];
  /** Those of the plan's commands that succeeded before the driver would have stopped. */
  results: Result[];
  failed: Command[];
}

/** Runs each command as soon as the files it asks for exist, and reports in the plan's order. */
export class Graph<
  File extends Artifact,
  Command extends PlannedCommand = PlannedCommand,
  Result extends Done<File> = Done<File>,
> {
  readonly #files = new Map<string, () => Promise<File>>();
  readonly #results: Promise<Result>[] = [];
  readonly #commands: Command[] = [];
  readonly #starts = new Map<Command, Deferred<void>>();
  readonly #followUps: Promise<unknown>[] = [];

  constructor(private readonly session: Session) {}

  add(command: Command, work: () => Promise<Result>): Promise<Result> {
    // Started a moment later, so that a command may ask for any file in the plan.
    const result = Promise.resolve().then(work);
    result.catch(() => {});
    this.#results.push(result);
    this.#commands.push(command);
    for (const [planned, name] of command.makes) {
      this.#files.set(planned, async () => {
        const file = (await result).outputs[name];
        if (!file) throw new Unsplittable('a step did not make a file of the plan');
        return file;
      });
    }
    return result;
  }

  /** The command that makes a planned file. */
  makerOf(planned: string): Command | undefined {
    return this.#commands.find(({ makes }) => makes.has(planned));
  }

  /** Resolves when the command's tool starts, which it may never do. */
  startOf(command: Command): Deferred<void> {
    return memoized(this.#starts, command, deferred<void>);
  }

  /** Runs `work` once the commands have succeeded. */
  after(commands: readonly Command[], work: (results: Done<File>[]) => Promise<void>): void {
    const results = commands.map((command) => this.#results[this.#commands.indexOf(command)] as Promise<Done<File>>);
    this.#followUps.push(Promise.allSettled([Promise.all(results).then(work)]));
  }

  /** Resolves once all earlier commands of the plan have succeeded, as when a driver without threads starts this one. */
  turnOf(command: Command): Promise<unknown> {
    return Promise.all(this.#results.slice(0, this.#commands.indexOf(command)));
  }

  async file(planned: string): Promise<File> {
    const made = this.#files.get(planned);
    if (!made) throw new Unsplittable('no step makes a file that the plan reads');
    return made();
  }

  /** By local name. A caller need not wait for all of them. */
  inputs(reads: Iterable<[planned: string, name: string]>): Record<string, Promise<File>> {
    const files = [...reads].map(([planned, name]) => [name, this.file(planned)] as const);
    for (const [, file] of files) file.catch(() => {});
    return Object.fromEntries(files);
  }

  /** The results up to the round of the first failure, at which the driver would have stopped. They are in the plan's order. */
  async #untilFailure({ mayReport, rounds }: Failures<Command>): Promise<[Command, Done<File>][]> {
    const isPlanned = (error: unknown): error is StepFailed => error instanceof StepFailed && !error.step.extra;
    const otherError = Promise.race(
      this.#results.map((result) =>
        result.then(never, (error) => (isPlanned(error) ? never() : Promise.reject(error))),
      ),
    );
    const ran: [Command, Done<File>][] = [];
    for (const round of rounds ?? this.#commands.map((command) => [command])) {
      if (ran.some(([, { status }]) => status !== 0)) break;
      for (const command of round) {
        const result = this.#results[this.#commands.indexOf(command)] as Promise<Done<File>>;
        try {
          ran.push([command, await Promise.race([result, otherError])]);
        } catch (error) {
          if (!isPlanned(error) || !mayReport(command, error.run)) throw error;
          ran.push([command, { ...error.run, outputs: {} }]);
        }
      }
    }
    return ran.sort(([a], [b]) => this.#commands.indexOf(a) - this.#commands.indexOf(b));
  }

  /** `temporary` is the folder of the plan's temporary files. */
  async finish(temporary: string, failures: Failures<Command>): Promise<Ended<Command, Result>> {
    const { request, scratch } = this.session;
    const ran = await this.#untilFailure(failures);
    const succeeded = ran.filter(([, { status }]) => status === 0);
    const failed = ran.filter(([, { status }]) => status !== 0);
    if (failed.length === 0) await Promise.all(this.#followUps);
    const messages = ran.map(([{ reads, makes }, { stdout, stderr }]) => {
      // A message that names a temporary file names it as the driver would have.
      const restore = (text: ByteString): ByteString =>
        [...reads, ...makes].reduce<string>(
          (restored, [planned, name]) =>
            restored.replaceAll(`${HERE}/${name}`, () => asBytes(planned.replace(temporary, () => scratch.parent))),
          text,
        ) as ByteString;
      return { stdout: restore(stdout), stderr: restore(stderr) };
    });
    const finals = succeeded.flatMap(([{ finals, makes }]) => finals.filter((final) => makes.has(final)));
    const outputs = await Promise.all(
      finals.map(async (final) => ({ path: under(request.cwd, final), content: await this.file(final) })),
    );
    // Temporary names may differ from the plain compiler's, but an output's own name is the user's.
    for (const { path: target, content } of outputs) {
      if (
        fileHolds(await this.session.fileOf(content), [`${HERE}/${OUTPUT}`, ` -o ${OUTPUT}1${path.extname(target)} `])
      )
        throw new Bypass('the output records its command line', target);
    }
    return {
      ...joinMessages(messages),
      ...joinCosts(ran.map(([, done]) => done)),
      outputs,
      status: failed[0]?.[1].status ?? 0,
      results: succeeded.map(([, done]) => done as Result),
      failed: failed.map(([command]) => command),
    };
  }
}
