// A row of a kernel list, and the key that MIOpen will look it up by.
import { type AmdTarget, parseAmdTarget } from '../binary/amd-targets.ts';
import { quotedWords } from '../command/words.ts';
import type { RowKey } from './database.ts';

export interface Row {
  line: number;
  /** The source file's name. */
  kernel: string;
  /** Set if the list names the row as MIOpen on Windows does, with `.obj` in place of `.o`. */
  suffix?: '.obj' | undefined;
  /** From a log: the whole key. From a CSV: trimmed, and cut before `-mcpu`. */
  options: string;
  /** Why it cannot be built, if the list already shows that. */
  problem?: string;
}

export interface KernelList {
  file: string;
  format: 'csv' | 'log';
  rows: Row[];
  notes: Note[];
}

/** Tells of a line, or a part of one, that was left out and may have been meant. */
export interface Note {
  line: number;
  message: string;
}

/** Splits a row's name in a database into the source file's name and the suffix. */
export function splitName(name: string): Pick<Row, 'kernel' | 'suffix'> {
  return { kernel: name.replace(/\.o(bj)?$/, ''), suffix: name.endsWith('.obj') ? '.obj' : undefined };
}

/** The GPU that a key names. Only MLIR kernels name none. */
export function deviceOfKey(args: string): AmdTarget | undefined {
  const id = /(?:^| )-mcpu=(\S+)$/.exec(args)?.[1];
  return id === undefined ? undefined : parseAmdTarget(id);
}

export function keyOf({ kernel, suffix, options }: Row, format: KernelList['format'], processor: string): RowKey {
  // Without options MIOpen has one space before -mcpu, where gem5's generator would write two.
  const args = format === 'log' ? options : `${options && ` ${options}`} -mcpu=${processor}`;
  return { name: kernel + (suffix ?? '.o'), args };
}

/** Quotes and backslashes group words, as they do for MIOpen. Nothing is expanded or run. */
export function splitOptions(options: string): string[] {
  if (/["'\\]/.test(options.replace(/"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\\./gs, ''))) {
    throw new Error('a quote in the options is not closed, or they end in a backslash; correct them');
  }
  const odd = /[^\S \t]|[\0\ufffd]/.exec(options)?.[0];
  if (odd) {
    const code = `U+${odd.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}`;
    throw new Error(`the options hold the character ${code}; type them again with plain spaces, and save as UTF-8`);
  }
  return quotedWords(options);
}
