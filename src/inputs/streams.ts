// A step has neither the caller's standard input nor its other descriptors, and what it takes from a pipe is gone.
// So a compile that uses one belongs to the plain compiler.
import path from 'node:path';
import { under } from '../base/files.ts';
import type { InputResolver } from './facts.ts';
import { ABSENT } from './file-cache.ts';
import type { Access, Trace } from './trace.ts';

export const USES_STREAM = 'uses a pipe or device';

const OF_THE_CALLER = /^\/(dev\/(std(in|out|err)|tty|fd\/\d+)|proc\/(self|thread-self)\/fd\/\d+)$/;
/** Kiln passes on what a step writes to these. Shells open the terminal as they start. */
const MAY_BE_WRITTEN = /\/(std(out|err)|tty|[12])$/;
const MAX_LINKS = 8;

/** The name under /dev or /proc of the caller's stream that a path leads to, if it leads to one. */
export function callersStreamAt({ files, cwd }: InputResolver, name: string): string | undefined {
  let file = under(cwd, name);
  for (let links = 0; links < MAX_LINKS; links++) {
    if (/\/(dev|proc)\//.test(file) && OF_THE_CALLER.test(path.resolve(file))) return path.resolve(file);
    const target = files.linkTarget(file);
    if (!target) break;
    file = under(path.dirname(file), target);
  }
  return undefined;
}

/** The path by which a run used a named pipe or one of the caller's streams, if it did. */
export function streamUsedBy(resolver: InputResolver, { accesses }: Trace): string | undefined {
  resolver.files.newRound();
  const isStream = ({ kind, path: name, state }: Access): boolean => {
    if (kind === 'p') return true;
    // The step's own standard streams are no regular files, and it has no other descriptor.
    const stream = (kind === 'w' || (kind === 'r' && [ABSENT, '?'].includes(state))) && callersStreamAt(resolver, name);
    return Boolean(stream) && (kind === 'r' || !MAY_BE_WRITTEN.test(stream || ''));
  };
  return accesses.find(isStream)?.path;
}
