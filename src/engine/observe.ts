// Turns what a program was seen to do into facts.
import fs from 'node:fs';
import path from 'node:path';
import { isInside, under } from '../base/files.ts';
import type { Facts, World } from './facts.ts';
import { ABSENT, type FileCache, FOLDER, PRESENT } from './file-cache.ts';
import { type Access, type Finished, stateOf } from './trace.ts';

export interface Observed {
  facts: Facts;
  /** Why the result must stay out of the store, if it must. */
  unstable: string | undefined;
  /** Files written besides the expected ones. */
  strays: string[];
}

/** Differs from machine to machine and never reaches an output. The libraries found through it are facts. */
const IRRELEVANT =
  /^\/(proc|sys|dev|run|var\/run)(\/|$)|^\/etc\/(ld\.so\.|localtime|passwd|group|nsswitch|locale)|\/(locale|gconv|zoneinfo)(\/|$)|\/__pycache__\/|\/glibc-hwcaps\//;
const STILL_RELEVANT =
  /^\/(dev\/shm|run\/(user|media|current-system))\/|\/include\/|\.(h|hh|hpp|cuh|inc|c|cc|cpp|cu|hip)$/;
/** Ways to read a file, or to ask about the GPUs, whose answer no fact can hold. */
const UNREPEATABLE = /^\/(dev\/(stdin|fd\/|nvidia|kfd|dri)|proc\/self\/fd\/\d+$|sys\/(class|devices\/virtual)\/kfd)/;
/** Tools resolve the path of their temporary folder. As a fact, its random name would make every result a new one. */
const SCRATCH = /\/kiln-steps-[^/]+$/;
const GPU_QUERY = /^(__nvcc_device_query|rocm_agent_enumerator|rocminfo|(amdgpu|nvptx|offload)-arch)\b/;

const SCRIPT = /\.(sh|bash|pl|pm|py)$|\/nix-support\//;
const VARIABLE = /\$(?:ENV)?\{?["']?([A-Za-z_]\w*)|(?:environ(?:\.get)?|getenv|env)\s*[[(.]\s*["']?([A-Za-z_]\w*)/g;
/** Always different, or described by other facts. */
const NOT_AN_INPUT = new Set(['PATH', 'PWD', 'OLDPWD', 'TMPDIR', 'SHLVL', '_', 'MAKEFLAGS']);

function variablesIn(file: string, anyFile: boolean): string {
  if (fs.statSync(file).size > 1 << 20) return '';
  const text = fs.readFileSync(file, 'latin1');
  if (text.includes('\0') || !(anyFile || text.startsWith('#!') || SCRIPT.test(file))) return '';
  const perl = /\.p[lm]$/.test(file) || /^#!.*perl/.test(text);
  const matches = [...text.matchAll(VARIABLE)].filter(([whole]) => !perl || whole.startsWith('$ENV'));
  return [...new Set(matches.map((match) => match[1] ?? match[2] ?? ''))]
    .filter((name) => !NOT_AN_INPUT.has(name))
    .join(' ');
}

const SOURCE = /\/include\/|\.(h|hh|hpp|hxx|cuh|inc|inl|tcc|c|cc|cpp|cxx|cu|hip|cl|so[.\d]*)$/;

/** Whether a file that a tool read may have handed it `-march=native`: a response, specs or configuration file. */
export function asksForProcessor(files: FileCache, file: string): boolean {
  const examine = (): string => {
    const text = fs.statSync(file).size > 1 << 23 ? '' : fs.readFileSync(file, 'latin1');
    return !text.startsWith('\x7fELF') && /-m(arch|tune|cpu)=native/.test(text) ? 'yes' : '';
  };
  return !SOURCE.test(file) && files.derive(file, 'native', examine) !== '';
}

/** Whether a file is still the one that the program opened. */
function unchanged(file: string, state: string, startedAt: number): boolean {
  const now = fs.statSync(file, { bigint: true, throwIfNoEntry: false });
  if (!now) return false;
  const coarseAndRecent = now.ctimeNs % 1_000_000_000n === 0n && Number(now.ctimeMs) > startedAt - 2000;
  return state === stateOf(now) && !coarseAndRecent;
}

class Observer {
  readonly facts: Facts = new Map();
  unstable: string | undefined;
  readonly #read: Set<string>;
  readonly #searched: Set<string>;

  constructor(
    private readonly world: World,
    private readonly run: Finished,
    private readonly stamps: boolean,
  ) {
    this.#read = new Set(run.accesses.filter(({ kind }) => kind === 'r').map((access) => access.path));
    // A search of PATH starts at its first folder.
    const first = run.accesses.filter(
      ({ kind, path: file }) => 'xs'.includes(kind) && path.dirname(file) === world.searchPath[0],
    );
    this.#searched = new Set(first.map((access) => path.basename(access.path)));
    for (const name of this.#searched) world.note(this.facts, 'which', name);
  }

  add({ kind, path: spelled, state }: Access): void {
    const { world, facts } = this;
    const subject = world.roots.text.mask(spelled);
    const file = under(world.cwd, spelled);
    if (kind === 'l') {
      const plainFile = this.#read.has(spelled) || world.files.kind(file) === ABSENT;
      if (world.files.linkTarget(file) || !(plainFile || this.#leadsToRoot(file))) world.note(facts, 'link', subject);
    } else if (state === ABSENT) {
      const onPath = this.#searched.has(path.basename(spelled)) && world.searchPath.includes(path.dirname(spelled));
      if (!onPath) facts.set(`kind:${world.roots.text.mask(this.#highestAbsent(spelled))}`, ABSENT);
    } else if (kind === 'd') {
      world.note(facts, 'list', subject);
    } else if (state === FOLDER) {
      if (!this.#leadsToRoot(file)) facts.set(`kind:${subject}`, FOLDER);
    } else if (kind === 's') {
      if (this.#read.has(spelled)) return;
      facts.set(`kind:${subject}`, PRESENT);
      if (!this.stamps) return;
      world.note(facts, 'stamp', subject);
      if (!unchanged(file, state, this.run.startedAt)) this.unstable = 'an input changed during the compile';
    } else {
      this.#addContent(subject, file, state, kind === 'x');
    }
  }

  #addContent(subject: string, file: string, state: string, wasRun: boolean): void {
    const { world, facts } = this;
    world.note(facts, 'file', subject);
    if (!unchanged(file, state, this.run.startedAt)) {
      this.unstable = state === '?' ? 'reads a pipe or device' : 'an input changed during the compile';
      return;
    }
    if (!wasRun && asksForProcessor(world.files, file)) world.note(facts, 'processor', '');
    const sourced = this.#readByShell(file);
    if (wasRun || sourced || SCRIPT.test(file)) {
      const names = world.files.derive(file, `variables ${sourced}`, () => variablesIn(file, sourced));
      for (const name of names.split(' ').filter(Boolean)) world.note(facts, 'env', name);
    }
    // Paths written in a file outside the roots stay the same in every checkout.
    const inToolchain = subject.startsWith('\0T') && !subject.includes('/include/');
    if (!(subject[0] === '/' || inToolchain) || /^\/usr\/(include|lib|share)|^\/lib|\.so[.\d]*$/.test(file)) return;
    if (Number(state.split(' ')[1]) > 1 << 20) return;
    const unmasked = world.roots.list.filter(([name]) => !subject.startsWith(`\0${name}`));
    for (const [name, folder] of unmasked) if (world.files.holds(file, folder)) world.note(facts, 'root', name);
  }

  /** A file without a source's ending that a wrapper may have read as a script. */
  #readByShell(file: string): boolean {
    return /\/(\.?\w*env\w*|\.\w+rc|[^/]*\.(conf|env))$/.test(file) && !file.includes('/include/');
  }

  /** The folders above a checkout are not part of it. */
  #leadsToRoot(file: string): boolean {
    return isInside(file, this.world.cwd) || this.world.roots.list.some(([, folder]) => isInside(file, folder));
  }

  /** One absent folder stands for everything that was looked for in it. */
  #highestAbsent(spelled: string): string {
    const parent = path.dirname(spelled);
    const absent = parent !== spelled && this.world.files.kind(under(this.world.cwd, parent)) === ABSENT;
    return absent ? this.#highestAbsent(parent) : spelled;
  }
}

/** `outputs` are the absolute paths that the program is meant to write. */
export function observe(world: World, run: Finished, outputs: readonly string[], stamps = false): Observed {
  world.files.newRound();
  const observer = new Observer(world, run, stamps);
  const normal = (file: string): string => path.resolve(world.cwd, file);
  const expected = new Set(outputs.map(normal));
  const written = new Set(run.accesses.filter(({ kind }) => kind === 'w').map((access) => access.path));
  const strays: string[] = [];
  let unstable = run.unknowns[0];
  const names = run.programs.flatMap(({ argv }) => argv.slice(0, 2).map((word) => path.basename(word)));
  if (names.some((name) => GPU_QUERY.test(name))) unstable = "asks for this machine's GPUs";
  if (names.includes('date')) unstable = 'uses the date or time';
  for (const access of run.accesses) {
    const { kind, path: file } = access;
    if (kind === 'u') unstable = file;
    else if (kind === 'r' && UNREPEATABLE.test(file)) unstable ??= 'reads a pipe or device';
    else if (IRRELEVANT.test(file) && !STILL_RELEVANT.test(file)) continue;
    else if (kind === 'l' && SCRATCH.test(file)) continue;
    else if (expected.size > 0 && expected.has(normal(file))) continue;
    else if (!written.has(file)) observer.add(access);
    else if (kind === 'w' && fs.existsSync(normal(file))) strays.push(file);
  }
  return { facts: observer.facts, unstable: unstable ?? observer.unstable, strays };
}
