// Reads a kernel list: a CSV, or a MIOpen log of any length.
import fs from 'node:fs';
import { errorCode, InputError } from '../base/errors.ts';
import { decoderFor } from '../base/text.ts';
import { parseCsv } from './csv.ts';
import { isLogLine, parseLogLine } from './log.ts';
import type { KernelList, Row } from './row.ts';

const MAX_LINE = 1 << 20;
const MAX_CSV = 64 << 20;
const MAX_ROWS = 200_000;

/** In batches. The text is UTF-8, or the UTF-16 that Windows tools mark with a BOM. */
async function* linesOf(file: string): AsyncGenerator<string[]> {
  let decoder: ReturnType<typeof decoderFor> | undefined;
  let held = Buffer.alloc(0);
  let rest = '';
  try {
    for await (const piece of fs.createReadStream(file)) {
      const bytes = decoder ? piece : Buffer.concat([held, piece]);
      // A pipe may deliver half of a byte-order mark.
      held = !decoder && bytes.length < 2 ? bytes : Buffer.alloc(0);
      if (held.length > 0) continue;
      decoder ??= decoderFor(bytes);
      // A carriage return at the end may be half of a CRLF.
      const lines = (rest + decoder.decode(bytes, { stream: true })).split(/\r*\n|\r(?!\r*(?:\n|$))/);
      rest = lines.pop() ?? '';
      if (rest.length > MAX_LINE) throw new InputError(`${file} has a line of more than 1 MiB; name a CSV or a log`);
      yield lines;
    }
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw new InputError(`cannot read ${file} (${errorCode(error)}); name a CSV of kernels, or a MIOpen log`);
  }
  yield [(rest + (decoder?.decode() ?? held.toString())).replace(/\r+$/, '')];
}

/** Each kernel once, in the order of first mention. */
export async function readList(file: string): Promise<KernelList> {
  const rows = new Map<string, Row>();
  const add = (row: Row | undefined): void => {
    const key = `${row?.kernel}\0${row?.suffix}\0${row?.options}`;
    // A slice of a string keeps all of it alive, here a whole block of the log.
    if (row && !rows.has(key)) rows.set(structuredClone(key), structuredClone(row));
    if (rows.size > MAX_ROWS) throw new InputError(`${file} has more than ${MAX_ROWS} kernels; split it`);
  };
  let csv: string[] | undefined = [];
  let [count, length] = [0, 0];
  for await (const lines of linesOf(file)) {
    for (const text of lines) {
      count += 1;
      length += text.length + 1;
      if (csv && isLogLine(text)) {
        for (const [at, earlier] of csv.entries()) if (!/^\s*#/.test(earlier)) add(parseLogLine(earlier, at + 1));
        csv = undefined;
      }
      if (csv) csv.push(text);
      else add(parseLogLine(text, count));
    }
    if (csv && length > MAX_CSV) throw new InputError(`${file} is past the limit of 64 MiB for a CSV; split it`);
  }
  const binary = csv?.findIndex((text) => text.includes('\0')) ?? -1;
  if (binary >= 0) throw new InputError(`${file}:${binary + 1}: this is not UTF-8 text; save it as a CSV in UTF-8`);
  const parsed = csv && parseCsv(file, csv);
  for (const row of parsed?.rows ?? []) add(row);
  if (rows.size > 0) return { file, format: csv ? 'csv' : 'log', rows: [...rows.values()], notes: parsed?.notes ?? [] };
  const cure = csv ? 'write a row of FILE,OPTIONS for each' : 'run the program with MIOPEN_LOG_LEVEL=6';
  throw new InputError(`${file} names no kernel; ${cure}`);
}
