// Keeps a CMake build folder free of anything that its present configuration would not make.
//
// CMake forgets nothing: the files of a removed target stay, and so do the first values in its cache. So the folder is
// emptied when the project's scripts, the environment or the generated rules change. Under the same rules, only a file
// that no rule names can be left over, from a command that now writes fewer files. If the build may have done that,
// it is repeated in an empty folder. The compiles then come from the store.
import fs from 'node:fs';
import path from 'node:path';
import * as v from 'valibot';
import { digestOf, digestOfRecord } from '../base/digest.ts';
import { attempt } from '../base/errors.ts';
import { type Environment, isInside, listIfPresent, readIfPresent, statOf, writeAtomically } from '../base/files.ts';
import { stampOf } from '../base/stamp.ts';
import { matchesIn } from './cmake.ts';
import { askForScripts, digestOfInputs, rulesOf, scriptsOf } from './cmake-description.ts';
import type { CmakeBuild } from './model.ts';
import type { Stepped } from './rpc.ts';

const STATE = v.object({
  scripts: v.array(v.string()),
  inputs: v.string(),
  /** Digests of the rules after the first configure, and perhaps after a later one. Some projects make them differ. */
  rules: v.array(v.string()),
  /** Set once a build has ended and left no file in doubt: a digest of the names of the project's files. */
  settled: v.optional(v.string()),
});
type State = v.InferOutput<typeof STATE>;

/** What FetchContent has downloaded, and its record of that. */
const DOWNLOADED = /-(src|subbuild)$/;

const versionOf = (file: string): string => stampOf(statOf(file, false));

async function filesUnder(cwd: string, ignore: string[]): Promise<string[]> {
  const { glob } = await import('tinyglobby');
  return (await glob('**', { cwd, absolute: true, followSymbolicLinks: false, ignore })).sort();
}

export class CmakeFolder {
  readonly #folder: string;
  readonly #stateFile: string;
  /** The files to publish that were there before this run, with their versions. */
  #earlier = new Map<string, string>();

  constructor(
    private readonly root: string,
    private readonly plan: CmakeBuild,
    private readonly env: Environment,
  ) {
    this.#folder = path.resolve(root, plan.folder);
    this.#stateFile = `${this.#folder}/CMakeFiles/kiln-state.json`;
  }

  async configure(run: (argv: string[]) => Promise<Stepped>): Promise<Stepped> {
    const state = this.#readState();
    if (!state || state.inputs !== digestOfInputs(this.#folder, state.scripts, this.env)) return this.#startAfresh(run);
    const matches = await Promise.all(this.plan.outputs.map((output) => matchesIn(this.#folder, output)));
    this.#earlier = new Map(matches.flat().map((file) => [file, versionOf(file)]));
    const configured = await run(this.plan.configure);
    // A value in the cache may be the cause of a failure, such as the path of a program that has gone.
    if (configured.status !== 0) return this.#startAfresh(run);
    const rules = digestOf(rulesOf(this.#folder));
    return state.rules.includes(rules) ? configured : this.#startAfresh(run, state, rules);
  }

  async build(argv: string[], run: (argv: string[]) => Promise<Stepped>): Promise<Stepped> {
    const state = this.#readState();
    if (state) this.#writeState({ ...state, settled: undefined });
    const unnamed = this.#unnamed([...this.#earlier.keys()]);
    const before = unnamed.length > 0 ? await this.#digestOfFolder() : undefined;
    let built = await run(argv);
    if (built.status !== 0) return built;
    if (unnamed.some((file) => versionOf(file) === this.#earlier.get(file))) {
      const wasIdle = before === (await this.#digestOfFolder()) && state?.settled === (await this.#digestOfProject());
      if (!wasIdle) {
        const configured = await this.#startAfresh(run, state);
        built = configured.status === 0 ? await run(argv) : configured;
      }
    }
    if (built.status === 0) await this.#settle();
    return built;
  }

  /** `rejected` are the rules that a later configure made in the folder of `former`. */
  async #startAfresh(run: (argv: string[]) => Promise<Stepped>, former?: State, rejected?: string): Promise<Stepped> {
    this.#empty();
    askForScripts(this.#folder);
    const configured = await run(this.plan.configure);
    if (configured.status !== 0) return configured;
    const scripts = [path.resolve(this.root, this.plan.project, 'CMakeLists.txt'), ...scriptsOf(this.#folder)];
    const first = digestOf(rulesOf(this.#folder));
    const later = former?.rules[0] === first ? (rejected ?? former.rules[1]) : undefined;
    const inputs = digestOfInputs(this.#folder, scripts, this.env);
    this.#writeState({ scripts, inputs, rules: later ? [first, later] : [first] });
    return configured;
  }

  /** Downloads are kept, unless something may be published from them or the folder has moved. */
  #empty(): void {
    const downloads = `${this.#folder}/_deps`;
    const madeIn = /^CMAKE_CACHEFILE_DIR:INTERNAL=(.*)$/m.exec(String(readIfPresent(`${this.#folder}/CMakeCache.txt`)));
    const keepsDownloads =
      madeIn?.[1] !== undefined &&
      statOf(madeIn[1])?.ino === statOf(this.#folder)?.ino &&
      this.plan.outputs.every((output) => !/^(\*\*|[^/]*(_deps|[*?[{(])[^/]*\/)/.test(path.normalize(output)));
    const inside = (folder: string): string[] => listIfPresent(folder).map((name) => `${folder}/${name}`);
    const doomed = inside(this.#folder).flatMap((file) =>
      file === downloads && keepsDownloads ? inside(file).filter((one) => !DOWNLOADED.test(one)) : file,
    );
    for (const file of [this.#stateFile, ...doomed]) fs.rmSync(file, { recursive: true, force: true });
    this.#earlier = new Map();
  }

  async #settle(): Promise<void> {
    const state = this.#readState();
    const matches = await Promise.all(this.plan.outputs.map((output) => matchesIn(this.#folder, output)));
    if (state && this.#unnamed(matches.flat()).length > 0)
      this.#writeState({ ...state, settled: await this.#digestOfProject() });
  }

  #unnamed(files: string[]): string[] {
    const words = new Set(files.length > 0 ? rulesOf(this.#folder).split(/[\s"'/\\:;=,|{}()]+/) : []);
    return files.filter((file) => !words.has(path.basename(file)));
  }

  /** It changes when the build writes anything but objects and its own notes. */
  async #digestOfFolder(): Promise<string> {
    return digestOfRecord((await filesUnder(this.#folder, ['**/CMakeFiles'])).map((file) => file + versionOf(file)));
  }

  /** A command that runs every time writes nothing for an input that was removed, so only this shows the change. */
  async #digestOfProject(): Promise<string> {
    const { project, destinations } = this.plan;
    const own = [path.dirname(this.#folder), ...destinations];
    const files = await filesUnder(path.resolve(this.root, project), []);
    return digestOfRecord(files.filter((file) => !own.some((place) => isInside(place, file))));
  }

  #readState(): State | undefined {
    return attempt(() => v.parse(STATE, JSON.parse(String(readIfPresent(this.#stateFile)))));
  }

  #writeState(state: State): void {
    writeAtomically(this.#stateFile, JSON.stringify(state));
  }
}
