// The text that explains each kind of miss cause.
import { isInside } from '../base/files.ts';
import type { Cause } from '../record/format.ts';
import { OF_MISSES, remedyFor, type Treatment } from './cures.ts';

export interface Explained extends Cause, Treatment {
  text: string;
}

/** Shortens a path for showing. */
export type Shorten = (file: string) => string;

export function relativeTo(folder: string): Shorten {
  return (file) => (file !== folder && folder !== '/' && isInside(folder, file) ? file.slice(folder.length + 1) : file);
}

/** The kinds that have no particulars. */
const FIXED_TEXTS = {
  folder: "the working folder's place in the project changed",
  processor: 'the processor that `native` stands for changed',
  display: 'the stored result has messages, worded for another locale or terminal',
  architectures: 'the list of architectures changed, and the host code asks for it',
  new: 'seen for the first time',
  evicted: 'its stored result is gone: evicted, cleared or damaged',
  displaced: 'its stored result made way for newer ones of the same command and source',
  failed: 'it failed, and failures are not stored',
  options: 'its options changed',
  positions: 'lines or paths moved, and its output or messages hold them',
  unchecked: 'an unused declaration is new, and one file must compile it to get its warnings',
  always: 'runs on every miss',
};

function textOf(cause: Cause, shorten: Shorten): string {
  const { kind, subject: whole = '', change = 'changed', from, to, detail, inOutput = true } = cause;
  const subject = shorten(whole);
  const happened = change === 'changed' ? 'changed' : `was ${change}`;
  const move = `from ${shorten(from ?? 'nothing')} to ${shorten(to ?? 'nothing')}`;
  const note = detail ? ` (${detail})` : '';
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
      if (detail === 'copies')
        return `the modification times of ${subject} and an identical copy changed, and \`#pragma once\` compares them`;
      return `the modification time of ${subject} changed, and line tables hold it`;
    case 'tool':
      if (from === undefined) return `tool ${subject} ${happened}`;
      return subject ? `tool ${subject} on PATH changed ${move}` : `the tool changed ${move}`;
    case 'flag':
      if (detail) return `the order of the flags changed, at ${subject}`;
      return change === 'changed' ? `flag ${from} became ${to}` : `flag ${to ?? from} ${happened}`;
    case 'variable':
      if (detail === 'wrappers') return 'a wrapper runs other commands in this environment';
      if (detail === 'environment') return 'the environment changed, and a wrapper may read any of it';
      return `variable ${subject} ${{ added: 'was set', removed: 'was unset', changed: 'changed' }[change]}`;
    case 'setting':
      return `setting ${subject} ${detail ?? 'changed'}`;
    case 'key':
      if (subject === 'version' || subject === 'exec') return "the format of Kiln's keys changed";
      return subject ? `the ${subject} in the key ${happened}` : 'no record says what changed';
    case 'path': {
      const made = `was made ${from ? `in ${from}` : 'elsewhere'}${note}`;
      return inOutput
        ? `the ${subject}'s path reaches the output, and the stored result ${made}`
        : `the stored result is tied to the ${subject}'s path, and ${made}`;
    }
    case 'unit':
      return `the stored result holds the unit id of another place, which could clash with this one's${note}`;
    case 'refused':
      return `the stored result was not used: ${detail}`;
    case 'unstored':
      return `the last result was not stored: ${whole}`;
    case 'bypass':
      return `not cached: ${whole}${note}`;
    case 'upstream':
      return subject ? `the output of ${subject} changed` : 'its input changed';
    default:
      return FIXED_TEXTS[kind];
  }
}

function usualTreatment({ kind, subject = '', detail = '' }: Cause): Treatment | undefined {
  if (kind === 'bypass' || kind === 'unstored') return remedyFor(subject);
  return kind === 'refused' ? remedyFor(detail) : OF_MISSES[kind];
}

/** A cause that already has a cure or advice keeps it. */
export function explain(cause: Cause & Treatment, shorten: Shorten): Explained {
  const { cure, advice } = cause.cure || cause.advice ? cause : (usualTreatment(cause) ?? {});
  return { ...cause, text: textOf(cause, shorten), cure, advice };
}
