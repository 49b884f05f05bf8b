// Finds the errors in a compiler's messages, and shows the source around them.
import path from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { readIfPresent, statOf } from '../base/files.ts';
import type { BuildFailure } from './api.ts';

type Located = BuildFailure['errors'][number];

const CONTEXT_LINES = 3;
const MAX_ERRORS_PER_FILE = 5;
const MAX_LINES_PER_MESSAGE = 40;
const MAX_WIDTH = 240;
const MAX_SOURCE_BYTES = 64 << 20;
const NVCC = /^(?<file>\S.*?)\((?<line>\d+)\): (?:catastrophic |internal )?error(?: #[\w-]+)?: (?<message>.*)/;
const CLANG = /^(?<file>\S.*?):(?<line>\d+)(?::(?<column>\d+))?: (?:fatal )?error: (?<message>.*)/;
const WARNING = /^\S.*?(\(\d+\)|:\d+): warning\b/;

function locate(text: string): Located | undefined {
  const short = text.slice(0, 4096);
  const { file, line, column, message = '' } = (NVCC.exec(short) ?? CLANG.exec(short))?.groups ?? {};
  if (file === undefined) return undefined;
  return { file: path.normalize(file), line: Number(line), ...(column ? { column: Number(column) } : {}), message };
}

/**
 * Returns each error once, though every architecture's pass repeats it, and the messages deduplicated and truncated.
 */
export function readErrors(messages: string): { errors: Located[]; text: string } {
  const errors: Located[] = [];
  const seen = new Set<string>();
  const counts = new Map<string, number>();
  const kept: string[] = [];
  let room = Number.POSITIVE_INFINITY;
  for (const line of stripVTControlCharacters(messages).trimEnd().split('\n')) {
    const error = locate(line);
    if (error && seen.has(JSON.stringify(error))) {
      room = 0;
    } else if (error) {
      const count = (counts.get(error.file) ?? 0) + 1;
      seen.add(JSON.stringify(error));
      counts.set(error.file, count);
      errors.push(error);
      room = count <= MAX_ERRORS_PER_FILE ? MAX_LINES_PER_MESSAGE : 0;
    } else if (WARNING.test(line.slice(0, 4096)) || /^\S+( error|: (fatal )?error| fatal) *:/.test(line)) {
      room = MAX_LINES_PER_MESSAGE;
    }
    if (room-- > 0) kept.push(line);
  }
  return { errors, text: kept.join('\n') };
}

/** The source lines around each marked line. Overlapping or adjacent ranges are merged. */
export function excerpt(lines: readonly string[], marked: readonly number[]): string[] {
  const numbers = new Set<number>();
  for (const line of marked.toSorted((a, b) => a - b)) {
    const last = Math.min(lines.length, line + CONTEXT_LINES);
    for (let number = Math.max(1, line - CONTEXT_LINES); number <= last; number++) numbers.add(number);
  }
  const width = String(Math.max(0, ...numbers)).length;
  return [...numbers].flatMap((number, index) => {
    const text = (lines[number - 1] ?? '').slice(0, MAX_WIDTH).replace(/(?!\t)\p{Cc}/gu, '?');
    const row = `${marked.includes(number) ? '>' : ' '} ${String(number).padStart(width)} | ${text}`.trimEnd();
    return index > 0 && !numbers.has(number - 1) ? ['  ...', row] : [row];
  });
}

function linesOf(file: string): string[] {
  const stats = statOf(file);
  const bytes = stats?.isFile() && stats.size <= MAX_SOURCE_BYTES ? readIfPresent(file) : undefined;
  const text = bytes && new TextDecoder().decode(bytes);
  return text?.replace(/\r?\n$/, '').split(/\r?\n/) ?? [];
}

/** `root` is where the compiler ran. */
export function describeErrors(messages: string, root: string): Pick<BuildFailure, 'message' | 'errors'> {
  const { errors, text } = readErrors(messages);
  const parts = [text];
  for (const file of new Set(errors.map((error) => error.file))) {
    const lines = errors.filter((error) => error.file === file).map(({ line }) => line);
    const rows = excerpt(linesOf(path.resolve(root, file)), lines.slice(0, MAX_ERRORS_PER_FILE));
    const more = lines.length - MAX_ERRORS_PER_FILE;
    if (more > 0) rows.push(`  ... and ${more} more in this file`);
    if (rows.length > 0) parts.push([`${file}:`, ...rows].join('\n'));
  }
  return {
    message: parts.filter(Boolean).join('\n\n'),
    errors: errors.map((error) => ({ ...error, file: path.resolve(root, error.file) })),
  };
}
