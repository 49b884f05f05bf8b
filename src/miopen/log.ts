// Keys from what MIOpen prints under MIOPEN_LOG_LEVEL=6.
import { deviceOfKey, type Row, splitName } from './row.ts';

/** Older releases spell it "Sucessfully". */
const MENTION = /\b(?:Loading|Unable to load|Succ?essfully loaded|Saving) binary for: /;
/** Until 2.10: `NAME ;args: `. Later `NAME.o; args: `, and then with the name in quotes. */
const SEPARATOR = / ;args: |; args: /;
const OF_A_CSV = /^("?[\w./\\+-]{1,255}\.(?:cl|cpp|s|mlir)(?:\.o|\.obj)?"?) *(?:[,;\t|][ "]*(?:-|$)|$)/;

/** A comment in a CSV may quote a log. Docker starts the lines of a real one with `#` and a number. */
export function isLogLine(text: string): boolean {
  return /^MIOpen(\(\w+\))?: /.test(text) || (MENTION.test(text) && !/^\s*#(?!\d)/.test(text));
}

function strayRow(text: string, line: number): Row | undefined {
  const kernel = OF_A_CSV.exec(text)?.[1];
  const problem = 'this is a row of a CSV, but the file holds a log too; put the two in files of their own';
  return kernel === undefined ? undefined : { line, kernel, options: text.slice(kernel.length + 1), problem };
}

/** Undefined for a line that names no kernel. */
export function parseLogLine(text: string, line: number): Row | undefined {
  const mention = MENTION.exec(text);
  if (!mention) return strayRow(text, line);
  const rest = text.slice(mention.index + mention[0].length);
  const separator = SEPARATOR.exec(rest);
  if (!separator) {
    const problem = 'the line has no key: it was cut short, or MIOpen was given this kernel as text';
    return { line, kernel: rest.slice(0, 60), options: '', problem };
  }
  const kernel = rest.slice(0, separator.index).replace(/^"(.*)"$/, '$1');
  const options = rest.slice(separator.index + separator[0].length);
  const row = { line, ...splitName(kernel), options };
  if (rest.includes(' binary for: '))
    return { ...row, problem: 'two messages are mixed on this line; give each a line of its own' };
  if (row.kernel.endsWith('.mlir') || /^gfx[0-9a-f]{3,4}$/.test(deviceOfKey(options)?.processor ?? '')) return row;
  return { ...row, problem: 'the key does not end in -mcpu=GPU: the line was cut short, or mixed with other output' };
}
