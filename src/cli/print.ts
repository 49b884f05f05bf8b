// How every command prints its result.
import type { Command } from 'commander';
import { errorCode, InputError } from '../base/errors.ts';

export interface JsonOption {
  json?: boolean;
}

/** Adds a command that takes `--json`, and whose help ends with `example`. */
export function reportingCommand(parent: Command, name: string, example: string): Command {
  return parent.command(name).option('--json', 'print JSON').addHelpText('after', `\nExample:\n  ${example}`);
}

/** The parser of an option that may be repeated. */
export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** Names come from files and command lines, and must not be able to drive the terminal or fake a line. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

export function isTerminal(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== 'dumb';
}

const COLOURS = { red: 31, green: 32, yellow: 33 };
export type Colour = keyof typeof COLOURS;

/** All of Kiln's own colour comes from here. It is for standard output. */
export function coloured(colour: Colour, text: string): string {
  return isTerminal(process.stdout) && !process.env.NO_COLOR ? `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : text;
}

/** `decorate` gets each line once it is safe to print. */
export function printLines(lines: readonly string[], decorate = (line: string): string => line): void {
  print(() => lines.map((line) => `${decorate(printable(line))}\n`).join(''));
}

export function printJson(value: unknown): void {
  print(() => `${JSON.stringify(value, null, 2)}\n`);
}

/** Prints a command's result: the data itself with `--json`, else lines for people. */
export function report(options: JsonOption, data: unknown, lines: () => string[]): void {
  if (options.json) printJson(data);
  else printLines(lines());
}

function ignoreClosedPipe(error: Error): void {
  // A reader such as `head` may stop early.
  if (errorCode(error) !== 'EPIPE') throw error;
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
  process.stdout.off('error', ignoreClosedPipe).on('error', ignoreClosedPipe).write(text);
}

/** `alignment` has `l` or `r` for each column. */
export function table(alignment: string, rows: readonly string[][], indent = '  '): string[] {
  const widths = [...alignment].map((_, column) =>
    rows.reduce((max, row) => Math.max(max, row[column]?.length ?? 0), 0),
  );
  const pad = (cell: string, column: number) => {
    if (alignment[column] === 'r') return cell.padStart(widths[column] ?? 0);
    return column === alignment.length - 1 ? cell : cell.padEnd(widths[column] ?? 0);
  };
  return rows.map((row) => `${indent}${row.map(pad).join('  ')}`.trimEnd());
}

/** Rows of a label and a value, with the values lined up. */
export function labelled(rows: (string | number)[][], indent = ''): string[] {
  const cells = rows.map((row) => row.map(String));
  return table('ll', cells, indent);
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
