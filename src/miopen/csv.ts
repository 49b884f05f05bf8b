// A list of kernel files and options, as gem5 keeps it or as a spreadsheet or an editor saves it.
import { createRequire } from 'node:module';
import { attempt, errorMessage, InputError } from '../base/errors.ts';
import { type KernelList, type Note, type Row, splitName, splitOptions } from './row.ts';

const require = createRequire(import.meta.url);
/** Loaded only for a list that has quotes. */
const library = (): typeof import('csv-parse/sync') => require('csv-parse/sync');

const KERNEL = /^(?!-)(?:.*[/\\])?([^/\\\s-][^/\\]*\.(?:cl|cpp|s|mlir)(?:\.o|\.obj)?)$/;
/** A line with an option, or with something like a kernel's name, is a row even if it is the first. */
const MEANT_AS_ROW = /(^|[\s,;|"])--?[a-z]|\w\.(cl|cpp|s|mlir)\b/i;
/** `#7` numbers a row. */
const COMMENT = /^#(?!\d+$)/;
const DELIMITERS = [',', ';', '\t', '|'];

interface Header {
  kernel: number;
  options: number;
  width: number;
}

/** Lines are parsed one by one, so that a stray quote cannot swallow the rows after it. */
function cellsOf(text: string, delimiter: string): string[] {
  const tight = (): string => text.replace(new RegExp(`(^|[${delimiter}]) +"`, 'g'), '$1"');
  const cells: string[] = text.includes('"')
    ? (library().parse(tight(), { delimiter, relax_quotes: true })[0] ?? [])
    : text.split(delimiter);
  return cells.map((cell) => cell.trim());
}

function tryCells(text: string, delimiter: string): string[] {
  return attempt(() => cellsOf(text, delimiter)) ?? text.split(delimiter).map((cell) => cell.trim());
}

/** The delimiter that first sets a kernel's name apart. Options may hold any of them. */
function findDelimiter(lines: readonly string[]): string {
  for (const text of lines.filter((line) => !/^\s*#(?!\d)/.test(line))) {
    const standsAlone = (cell: string): boolean => KERNEL.test(cell) && !/[,;\t|]/.test(cell);
    const found = DELIMITERS.find(
      (delimiter) => text.includes(delimiter) && tryCells(text, delimiter).some(standsAlone),
    );
    if (found) return found;
  }
  return ',';
}

function headerOf(cells: string[]): Header | undefined {
  const options = cells.findIndex((cell) => /option|args|argument|flag|param/i.test(cell));
  const column = (names: RegExp): number => cells.findIndex((cell, at) => at !== options && names.test(cell));
  const kernel = [/file|source/i, /kernel/i, /name|program/i].map(column).find((at) => at >= 0) ?? -1;
  return options >= 0 && kernel >= 0 ? { kernel, options, width: cells.findLastIndex(Boolean) + 1 } : undefined;
}

/** The text after the first `count` cells, exactly as it was written. */
function restOf(text: string, delimiter: string, count: number): string {
  // A cell at a time: one pattern for them all would try every reading of each quoted cell before it failed.
  const cell = new RegExp(`(?: *"(?:[^"]|"")*" *|[^${delimiter}]*)[${delimiter}]`, 'y');
  for (let passed = 0; passed < count; passed++) if (!cell.test(text)) return '';
  return text.slice(cell.lastIndex).trim();
}

function optionsOf(text: string, delimiter: string, cells: string[], at: number, header: Header | undefined): string {
  const column = header?.options ?? at + 1;
  const filled = cells.findLastIndex(Boolean) + 1;
  if (header && column < header.width - 1) {
    if (filled > header.width) throw new Error('it has more cells than the header; put the options in double quotes');
    return cellsOf(text, delimiter)[column] ?? '';
  }
  if (cells.slice(0, at).some((cell) => cell.startsWith('-'))) {
    throw new Error('the options come before the kernel; swap them, or add a header such as "options,file"');
  }
  const rest = restOf(text, delimiter, column);
  const quoted = rest.startsWith('"');
  // Commas belong to options such as -Wa,-defsym,N=1. What follows -mcpu is dropped anyway.
  if (!quoted && (delimiter === ',' || filled <= column + 1))
    return rest.replace(new RegExp(`[\\s${delimiter}]+$`), '');
  const [options = '', ...others] = cellsOf(text, delimiter).slice(column);
  if (!others.some(Boolean) || options.includes('-mcpu')) return options;
  throw new Error(
    'more cells follow the options; keep all options in one cell, or add a header that names every column',
  );
}

export function parseCsv(file: string, lines: readonly string[]): Pick<KernelList, 'rows' | 'notes'> {
  const delimiter = findDelimiter(lines);
  const rows: Row[] = [];
  const notes: Note[] = [];
  let header: Header | undefined;
  for (const [index, text] of lines.entries()) {
    const cells = tryCells(text, delimiter);
    if (!cells.some(Boolean) || COMMENT.test(cells[0] ?? '')) continue;
    const line = index + 1;
    const note = (part: string, remark: string) => notes.push({ line, message: `"${part.slice(0, 60)}" ${remark}` });
    try {
      const at =
        header && KERNEL.test(cells[header.kernel] ?? '')
          ? header.kernel
          : cells.findIndex((cell) => KERNEL.test(cell));
      const kernel = KERNEL.exec(cells[at] ?? '')?.[1];
      if (kernel === undefined) {
        const isRow = MEANT_AS_ROW.test(text);
        const named = isRow ? undefined : headerOf(cells);
        const isTitle = !isRow && !named && rows.length === 0 && !header;
        if ((isTitle && !/^sep=.$/.test(text)) || (named && rows.length > 0))
          note(text, `names no kernel, and is taken for a ${named ? 'header' : 'title'}`);
        header = named ?? header;
        if (named || isTitle) continue;
        const found = (cells[header?.kernel ?? 0] ?? '').slice(0, 60);
        const form = `FILE${delimiter === '\t' ? '<tab>' : delimiter}OPTIONS`;
        throw new Error(`"${found}" is not a .cl, .cpp or .s file; write ${form}, or start the line with #`);
      }
      const given = optionsOf(text, delimiter, cells, at, header);
      const [options = ''] = given.split('-mcpu');
      const dropped = /\s(-(?!mcpu)\S.*)/.exec(given.slice(options.length))?.[1];
      if (dropped) note(dropped, 'follows -mcpu and is left out; move it forward to keep it');
      const [first = '-'] = splitOptions(options.trim());
      if (!first.startsWith('-'))
        throw new Error(`the options start with "${first.slice(0, 60)}"; start each with a dash`);
      rows.push({ line, ...splitName(kernel), options: options.trim() });
    } catch (error) {
      const cause = errorMessage(error).replace(
        /^Quote Not Closed.*/,
        'a quote is not closed; keep each row on one line',
      );
      throw new InputError(`${file}:${line}: ${cause}`);
    }
  }
  return { rows, notes };
}
