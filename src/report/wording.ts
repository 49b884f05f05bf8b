// Causes in words.
import { isInside } from '../base/files.ts';
import type { Cause } from '../engine/record/format.ts';
import { remedyFor } from './cures.ts';

export interface Explained extends Cause {
  text: string;
  cure?: string | undefined;
}

/** Shortens a path for showing. */
export type Shorten = (file: string) => string;

export function relativeTo(folder: string): Shorten {
  return (file) => (file !== folder && folder !== '/' && isInside(folder, file) ? file.slice(folder.length + 1) : file);
}

const CURES: Partial<Record<Cause['kind'], string>> = {
  evicted: 'if you did not clear the store, raise `KILN_MAX_SIZE` or `KILN_MAX_AGE`',
  path: 'for `__FILE__`, `assert` and debug information, add `-ffile-prefix-map=FOLDER=.`; else build at one path',
  unit: 'set `KILN_BASE_DIR` to the project, or define a symbol with external linkage in the file',
  processor: 'name the processor in place of `native`',
  display: 'correct the warnings, or build with the same locale and terminal',
};

function textOf({ kind, subject: whole = '', change = 'changed', from, to, detail }: Cause, shorten: Shorten): string {
  const subject = shorten(whole);
  const happened = change === 'changed' ? 'changed' : `was ${change}`;
  const move = `from ${shorten(from ?? 'nothing')} to ${shorten(to ?? 'nothing')}`;
  switch (kind) {
    case 'source':
    case 'header':
    case 'input':
      return `${kind} ${subject} ${happened}`;
    case 'appeared':
      return `${subject} appeared ${from ? `and hides ${shorten(from)}` : 'where the compiler had looked for it'}`;
    case 'link':
      return `link ${subject} changed ${move}`;
    case 'listing':
      return `the names in folder ${subject} changed`;
    case 'time':
      return `the modification time of ${subject} changed, and line tables hold it`;
    case 'tool':
      if (from === undefined) return `tool ${subject} ${happened}`;
      return subject ? `tool ${subject} on PATH changed ${move}` : `the tool changed ${move}`;
    case 'flag':
      if (detail) return `the order of the flags changed, at ${subject}`;
      return change === 'changed' ? `flag ${from} became ${to}` : `flag ${to ?? from} ${happened}`;
    case 'variable':
      return `variable ${subject} ${{ added: 'was set', removed: 'was unset', changed: 'changed' }[change]}`;
    case 'setting':
      return `setting ${subject} ${detail ?? 'changed'}`;
    case 'folder':
      return "the working folder's place in the project changed";
    case 'processor':
      return 'the processor that `native` stands for changed';
    case 'key':
      if (subject === 'version' || subject === 'exec') return "the format of Kiln's keys changed";
      return subject ? `the ${subject} in the key ${happened}` : 'no record says what changed';
    case 'path':
      return `the ${subject}'s path reaches the output, and the stored result was made ${from ? `in ${from}` : 'elsewhere'}`;
    case 'display':
      return 'the stored result has messages, worded for another locale or terminal';
    case 'unit':
      return "the stored result holds the unit id of another place, which could clash with this one's";
    case 'architectures':
      return 'the list of architectures changed, and the host code asks for it';
    case 'new':
      return 'seen for the first time';
    case 'evicted':
      return 'its stored result is gone: evicted, cleared or damaged';
    case 'refused':
      return `the stored result was not used: ${detail}`;
    case 'unstored':
      return `the last result was not stored: ${whole}`;
    case 'bypass':
      return `not cached: ${whole}${detail ? ` (${detail})` : ''}`;
    case 'failed':
      return 'it failed, and failures are not stored';
    case 'upstream':
      return subject ? `the output of ${subject} changed` : 'its input changed';
    case 'options':
      return 'its options changed';
    case 'positions':
      return 'lines or paths moved, and its output or messages hold them';
    case 'always':
      return 'runs on every miss';
  }
}

export function explain(cause: Cause, shorten: Shorten): Explained {
  const hasReason = cause.kind === 'bypass' || cause.kind === 'unstored';
  const cure = hasReason ? remedyFor(cause.subject ?? '')?.cure : CURES[cause.kind];
  return { ...cause, text: textOf(cause, shorten), cure };
}
