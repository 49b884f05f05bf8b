// Printing for `kiln inspect` and `kiln check`.
import { errorCode, InputError } from '../base/errors.ts';
import type { Unreadable } from '../binary/model.ts';

/** Names come from the file being read, and must not be able to drive the terminal or fake a line. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

export function printLines(lines: readonly string[]): void {
  print(() => lines.map((line) => `${printable(line)}\n`).join(''));
}

export function printJson(value: unknown): void {
  print(() => `${JSON.stringify(value, null, 2)}\n`);
}

function print(render: () => string): void {
  let text: string;
  try {
    text = render();
  } catch (error) {
    // V8 cannot make a longer string.
    if (error instanceof RangeError) throw new InputError('the report is over 512 MiB. Name fewer files at a time.');
    throw error;
  }
  process.stdout.once('error', (error) => {
    // A reader such as `head` may stop early.
    if (errorCode(error) !== 'EPIPE') throw error;
  });
  process.stdout.write(text);
}

export function reportUnreadable(errors: readonly Unreadable[]): void {
  for (const { message } of errors) console.error(`kiln: ${printable(message)}`);
  if (errors.length > 0) process.exitCode = 2;
}

/** Indented rows. `alignment` has `l` or `r` for each column. */
export function table(alignment: string, rows: readonly string[][]): string[] {
  const widths = [...alignment].map((_, column) =>
    rows.reduce((max, row) => Math.max(max, row[column]?.length ?? 0), 0),
  );
  const pad = (cell: string, column: number) => {
    if (alignment[column] === 'r') return cell.padStart(widths[column] ?? 0);
    return column === alignment.length - 1 ? cell : cell.padEnd(widths[column] ?? 0);
  };
  return rows.map((row) => `  ${row.map(pad).join('  ')}`.trimEnd());
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
