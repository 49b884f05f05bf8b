// Converts the observed inputs that no longer match into miss causes that a person can act on.
import path from 'node:path';
import { isInside } from '../base/files.ts';
import { INCLUDE_ROOTS, type MaskedPath, type RootFolders, Roots } from '../base/roots.ts';
import { type ConditionalInputs, eachFact, type Fact, type Facts, type InputResolver } from '../inputs/facts.ts';
import { ABSENT } from '../inputs/file-cache.ts';
import type { Cause } from './format.ts';

/** A stored result's observed inputs, and those whose current value differed before any step ran. */
export interface Comparison {
  facts: readonly Fact[];
  changes: [fact: Fact, now: string][];
}

const MAX_TOOLS = 3;
const OF_WRAPPERS = /^(wrappers|environment)$/;
const PROGRAM = /\.(so[.\d]*|bc|profile)$|\/(bin|libexec)\//;
const HEADER = /\.(h|hh|hpp|hxx|h\+\+|cuh|inc|inl|ipp|tcc|tpp|def|pch|gch)$|\/include\//;
const SOURCE = /\.(cu|hip|cl|c|cc|cpp|cxx)$/;
export const ROOT_TITLES: Record<string, string> = {
  B: 'project',
  W: 'build folder',
  T: 'toolchain',
  E: 'build environment',
  ...Object.fromEntries(INCLUDE_ROOTS.map((name) => [name, 'include folder'])),
};
const OF_CONDITIONAL_INPUTS: Record<string, Cause> = {
  display: { kind: 'display' },
  maps: { kind: 'options' },
  revocations: { kind: 'key', subject: 'list of revoked toolkits' },
  architectures: { kind: 'architectures' },
  search: { kind: 'options' },
  lines: { kind: 'positions' },
  roots: { kind: 'path', subject: 'project' },
  folder: { kind: 'path', subject: 'working folder' },
};

/** Compares each stored result's observed inputs with their current values, and returns the one with fewest changes. */
export function compare(
  resolver: InputResolver,
  conditionalInputs: ConditionalInputs,
  results: readonly (readonly Fact[])[],
): Comparison | undefined {
  resolver.files.newRound();
  const compared = results.map((facts) => {
    // A path under a root that this call lacks cannot be found, which does not mean that the file was removed.
    const values = facts
      .filter(([, subject]) => !resolver.roots.text.expand(subject).includes('\0'))
      .map((fact): [Fact, string] => [fact, resolver.valueOf(fact[0], fact[1], conditionalInputs)]);
    const differing = values.filter(([fact, now]) => fact[2] !== now && !(fact[0] === 'wrappers' && now === ABSENT));
    // The variables that a script mentions are blamed only when a wrapper's commands may have changed.
    const blamed = differing.some(([[kind]]) => OF_WRAPPERS.test(kind));
    return { facts, changes: differing.filter(([[kind]]) => blamed || kind !== 'env') };
  });
  return compared.sort((a, b) => a.changes.length - b.changes.length)[0];
}

function kindOfFile(file: string, content: string): Cause['kind'] {
  if (HEADER.test(file)) return 'header';
  if (SOURCE.test(file)) return 'source';
  return content.endsWith('x') || PROGRAM.test(file) ? 'tool' : 'input';
}

function filesIn(resolver: InputResolver, facts: Iterable<Fact>): Set<string> {
  return new Set(
    [...facts].flatMap(([kind, subject]) => (kind === 'file' ? path.resolve(resolver.locate(subject)) : [])),
  );
}

/** The files that now exist at or under `place`, which was absent before, and the file that each one now shadows. */
function appeared(place: string, before: Set<string>, now: Set<string>): Cause[] {
  const read = [...now].filter((file) => isInside(place, file) && !before.has(file));
  return (read.length > 0 ? read : [place]).map((subject) => {
    const hidden = (file: string): boolean => path.basename(file) === path.basename(subject) && !now.has(file);
    return { kind: 'appeared', subject, from: read.length > 0 ? [...before].find(hidden) : undefined };
  });
}

/** `fresh` are the observed inputs of the run that followed the miss. */
export function causesOf(resolver: InputResolver, { facts, changes }: Comparison, fresh: Facts = new Map()): Cause[] {
  let read: [Set<string>, Set<string>] | undefined;
  const causes = changes.flatMap(([[kind, name, was], now]): Cause | Cause[] => {
    const subject = path.resolve(resolver.locate(name));
    const change = now === ABSENT ? 'removed' : was === ABSENT ? 'added' : 'changed';
    const shown = (value: string): string | undefined => (value && value !== ABSENT ? value : undefined);
    switch (kind) {
      case 'file':
      case 'stat':
      case 'device':
        return { kind: kindOfFile(subject, was), subject, change };
      case 'shape':
      case 'kind':
        if (was !== ABSENT) return { kind: kindOfFile(subject, ''), subject, change };
        read ??= [filesIn(resolver, facts), filesIn(resolver, eachFact(fresh))];
        return appeared(subject, ...read);
      case 'link':
        return { kind: 'link', subject, from: shown(was), to: shown(now) };
      case 'canonical':
        return { kind: 'path', subject: 'system header folder', from: shown(was), to: shown(now) };
      case 'list':
        return { kind: 'listing', subject };
      case 'entries':
      case 'modules':
        return { kind: 'listing', subject: path.resolve(resolver.locate(JSON.parse(name)[0] ?? '')) };
      case 'names': {
        // A variable that has gone has a fact of its own, and so has an edit to the file.
        const isEdited = changes.some(([[other, file]]) => other === 'file' && file === name);
        const added = isEdited ? [] : now.split(' ').filter((one) => one && !was.split(' ').includes(one));
        return added.map((variable) => ({ kind: 'variable', subject: variable, change: 'added' }));
      }
      case 'stamp':
        return { kind: 'time', subject };
      case 'copies':
        return { kind: 'time', subject: path.resolve(resolver.locate(JSON.parse(name)[0] ?? '')), detail: 'copies' };
      case 'folders':
        // A folder that has come or gone also shows in the files that were looked for there.
        return changes.length > 1 ? [] : { kind: 'key', subject: 'search path', change };
      case 'wrappers':
      case 'environment':
        // Report this only if nothing more specific changed, such as a script or a variable that it mentions.
        return changes.every(([[other]]) => OF_WRAPPERS.test(other)) ? { kind: 'variable', detail: kind } : [];
      case 'which':
        return { kind: 'tool', subject: name, from: shown(was) ?? 'nothing', to: shown(now) ?? 'nothing' };
      case 'env':
      case 'variable':
        return { kind: 'variable', subject: name, change };
      case 'today':
        return { kind: 'key', subject: 'date' };
      case 'processor':
        return { kind: 'processor' };
      case 'root':
      case 'mention':
        return { kind: 'path', subject: ROOT_TITLES[name], from: shown(was), to: shown(now) };
      default:
        return OF_CONDITIONAL_INPUTS[name] ?? { kind: 'unit' };
    }
  });
  const edited = new Set(causes.filter(({ kind }) => kind !== 'time').map(({ subject }) => subject));
  const telling = causes.filter(({ kind, subject }) => kind !== 'time' || !edited.has(subject));
  const tools = telling.filter(({ kind }) => kind === 'tool');
  if (tools.length === 0) return telling;
  // A new toolchain changes hundreds of files. Report only a few tools, programs first, and no system files.
  const folders = ['/usr/include', '/usr/lib', '/lib', resolver.roots.folder('T') ?? '/lib'];
  const isLibrary = ({ subject = '' }: Cause): number => Number(/\.(so[.\d]*|bc)$/.test(subject));
  return [
    ...tools.sort((a, b) => isLibrary(a) - isLibrary(b)).slice(0, MAX_TOOLS),
    ...telling.filter(({ kind, subject = '' }) => kind !== 'tool' && !folders.some((one) => isInside(one, subject))),
  ];
}

/**
 * Expands root placeholders to this checkout's folders, and drops duplicate causes. `earlier` are the roots of the
 * call that the causes compare with, which may have had another toolchain or build environment.
 */
export function spelledOut(resolver: InputResolver, causes: readonly Cause[], earlier: RootFolders = {}): Cause[] {
  const { B: _project, W: _build, ...tools } = earlier;
  const former = new Roots({ ...earlier, ...Object.fromEntries(resolver.roots.list), ...tools });
  const expand = (text: string | undefined, roots = resolver.roots): string | undefined =>
    text && roots.text.expand(text as MaskedPath);
  const spelled = causes.map((cause) => {
    const name = expand(cause.subject, cause.change === 'removed' ? former : undefined);
    const isFile = ['source', 'header', 'input'].includes(cause.kind) && name && name[0] !== '\0';
    const subject = isFile ? path.resolve(resolver.cwd, name) : name;
    return { ...cause, subject, from: expand(cause.from, former), to: expand(cause.to) };
  });
  const identity = ({ kind, subject, from, to }: Cause): string =>
    JSON.stringify(subject?.startsWith('/') && !from && !to ? [subject] : [kind, subject, from, to]);
  const seen = new Set<string>();
  return spelled.filter((cause) => !seen.has(identity(cause)) && seen.add(identity(cause)));
}
