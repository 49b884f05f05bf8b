// A step has neither the caller's standard input nor its other descriptors, and what it takes from a pipe is gone.
// So a compile that uses one belongs to the plain compiler.
import path from 'node:path';
import { under } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import { withoutProcSelf } from './exempt.ts';
import type { InputResolver } from './facts.ts';
import { ABSENT } from './file-cache.ts';
import type { Access, Trace } from './trace.ts';

export const USES_STREAM = 'uses a pipe or device';

/** Descriptor 200 is the step's own folder. */
const OF_THE_CALLER = /^\/(dev\/(std(in|out|err)|tty)$|(dev|proc\/(self|thread-self))\/fd\/(?!200\b)\d+(\/|$))/;
/** Kiln passes on what a step writes to these, and programs ask what they are. Shells open the terminal as they start. */
const STANDARD = /\/(std(in|out|err)|tty|[012])$/;
const OF_THE_KERNEL = /^\/(dev|proc)\/(?!shm\b)/;
const MAX_LINKS = 40;

/** Follows the links in a path as far as /dev or /proc, where they depend on who asks. */
function linkFollower({ files, cwd }: InputResolver): (name: string) => string {
  const folders = new Map<string, string>();
  const follow = (file: string, links: number): string => {
    if (file === '/' || links > MAX_LINKS) return file;
    // This sees every failed look-up, for which Node's path functions are too slow.
    const slash = file.lastIndexOf('/');
    const [parent, name] = [file.slice(0, slash) || '/', file.slice(slash + 1)];
    const folder = folders.get(parent) ?? memoized(folders, parent, () => follow(parent, links));
    const joined = name === '..' ? path.dirname(folder) : name === '' || name === '.' ? folder : under(folder, name);
    const target = OF_THE_KERNEL.test(joined) ? '' : files.linkTarget(joined);
    return target ? follow(under(folder, target), links + 1) : joined;
  };
  return (name) => follow(under(cwd, withoutProcSelf(name)), 0);
}

export const isCallersStream = (resolver: InputResolver, name: string): boolean =>
  OF_THE_CALLER.test(linkFollower(resolver)(name));

/** The path by which a run used a named pipe or one of the caller's descriptors, if it did. */
export function streamUsedBy(resolver: InputResolver, { accesses }: Trace): string | undefined {
  resolver.files.newRound();
  const followed = linkFollower(resolver);
  const isStream = ({ kind, path: name, state }: Access): boolean => {
    // None of the step's own descriptors is a regular file.
    if (!(kind === 'w' || ((kind === 'r' || kind === 's') && (state === ABSENT || state === '?')))) return kind === 'p';
    const file = followed(name);
    return OF_THE_CALLER.test(file) && (kind === 'r' || !STANDARD.test(file));
  };
  return accesses.find(isStream)?.path;
}
