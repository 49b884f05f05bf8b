// A key holds what is known before a step runs. Facts hold the rest: what the step was seen to
// depend on while it ran. A stored result is used only when all of its facts still hold.
//
//   file:PATH    the content of a file that was read or run
//   stamp:PATH   a file's size and modification time, which ptxas writes into line tables
//   device:PATH  NVIDIA's sections of an object file
//   kind:PATH    whether a path is absent, a folder or a file
//   link:PATH    where a symbolic link points
//   list:PATH    the names in a folder
//   which:NAME   the program that a search of PATH finds
//   env:NAME     a variable that a wrapper script mentions
//   processor:   the machine's processor, when a file of options asks for `native`
//   root:NAME    a root's own path, which reached the output
//   given:NAME   a value that the request or the step supplies, which reached the output
import { digestOfRecord } from '../base/digest.ts';
import { type Environment, statOf, under } from '../base/files.ts';
import { isKiln, isProgram, searchPath } from '../base/programs.ts';
import { Roots } from '../base/roots.ts';
import { digestOfSections } from '../binary/object-file.ts';
import { ABSENT, type FileCache } from './file-cache.ts';
import { processorId } from './machine.ts';

export type FactKind =
  'file' | 'stamp' | 'device' | 'kind' | 'link' | 'list' | 'which' | 'env' | 'processor' | 'root' | 'given';
export type Facts = Map<string, string>;
export type Fact = readonly [kind: FactKind, subject: string, value: string];
export type Givens = Readonly<Record<string, string>>;

export function* eachFact(facts: Facts): Generator<Fact> {
  for (const [name, value] of facts) {
    const colon = name.indexOf(':');
    yield [name.slice(0, colon) as FactKind, name.slice(colon + 1), value];
  }
}

/** Adds `more` to `facts`. False when they disagree: something changed between two steps. */
export function mergeFacts(facts: Facts, more: Facts): boolean {
  let agree = true;
  for (const [name, value] of more) {
    if ((facts.get(name) ?? value) !== value) agree = false;
    facts.set(name, value);
  }
  return agree;
}

/** The world as one request sees it. */
export class World {
  constructor(
    readonly files: FileCache,
    readonly cwd: string,
    readonly env: Environment,
    readonly roots: Roots,
  ) {}

  /** The path that a fact's subject means here. */
  locate(subject: string): string {
    return subject[0] === '/' ? subject : under(this.cwd, this.roots.text.expand(subject));
  }

  valueOf(kind: FactKind, subject: string, givens: Givens = {}): string {
    switch (kind) {
      case 'file':
        return this.files.content(this.locate(subject), this.#rootsWithin(subject));
      case 'stamp': {
        const stats = statOf(this.locate(subject));
        return stats ? `${stats.size} ${Math.floor(stats.mtimeMs / 1000)}` : ABSENT;
      }
      case 'device': {
        const file = this.locate(subject);
        return this.files.derive(file, kind, () => digestOfSections(file, /^(\.|__)nv/) ?? '');
      }
      case 'kind':
        return this.files.kind(this.locate(subject));
      case 'link':
        return this.roots.text.mask(this.files.linkTarget(this.locate(subject)));
      case 'list':
        return this.files.listing(this.locate(subject));
      case 'which':
        return this.#which(subject);
      case 'env': {
        // Scripts mention secrets too.
        const value = this.env[subject];
        return value === undefined ? ABSENT : digestOfRecord(this.roots.text.mask(value));
      }
      case 'processor':
        return processorId();
      case 'root':
        return this.roots.folder(subject) ?? ABSENT;
      case 'given':
        return givens[subject] ?? ABSENT;
    }
  }

  /** Adds a fact with its present value. */
  note(facts: Facts, kind: FactKind, subject: string, givens?: Givens): void {
    facts.set(`${kind}:${subject}`, this.valueOf(kind, subject, givens));
  }

  /** The first fact that no longer holds. */
  firstChange(facts: readonly Fact[], givens: Givens): Fact | undefined {
    this.files.newRound();
    return facts.find((fact) => this.valueOf(fact[0], fact[1], givens) !== fact[2]);
  }

  #folders: string[] | undefined;
  #toolchain: Roots | undefined;

  get searchPath(): string[] {
    this.#folders ??= searchPath(this.env);
    return this.#folders;
  }

  /** A toolchain's files know nothing of the project, so their digests serve every checkout. */
  #rootsWithin(subject: string): Roots | undefined {
    if (subject[0] === '/') return undefined;
    if (!subject.startsWith('\0T')) return this.roots;
    this.#toolchain ??= new Roots({ T: this.roots.folder('T') });
    return this.#toolchain;
  }

  #which(name: string): string {
    for (const folder of this.searchPath) {
      const file = under(this.cwd, `${folder}/${name}`);
      if (this.files.kind(file) === ABSENT || !isProgram(statOf(file))) continue;
      if (!this.files.linkTarget(file) || !isKiln(file)) return this.roots.text.mask(file);
    }
    return ABSENT;
  }
}
