// Static archives: GNU, BSD and thin.
import { LIMITS, overLimit } from './limits.ts';
import { alignUp, type Source, startsWith } from './source.ts';

const AR_MAGIC = '!<arch>\n';
const THIN_MAGIC = '!<thin>\n';
const HEADER_BYTES = 60;

export function isAr(start: Buffer): boolean {
  return startsWith(start, AR_MAGIC) || startsWith(start, THIN_MAGIC);
}

/** A thin archive's members have no content: the name is a path, relative to the archive. */
export function* readAr(source: Source): Generator<{ name: string; content?: Source }> {
  const thin = startsWith(source.peek(0, 8), THIN_MAGIC);
  let longNames: Buffer = Buffer.alloc(0);
  for (let at = AR_MAGIC.length; at < source.size; ) {
    source.budget.count('members', 1, source.label);
    const header = source.read(at, HEADER_BYTES, 'a member header');
    const sizeField = /^(\d+) *`\n$/.exec(header.toString('latin1', 48));
    if (!sizeField) throw source.damaged(`the member header at offset ${at} is malformed`);
    let size = Number(sizeField[1]);
    let name = header.toString('utf8', 0, 16).trimEnd();
    at += HEADER_BYTES;
    if (name === '//') longNames = source.read(at, size, 'the table of names');
    if (name === '//' || name === '/' || name === '/SYM64/') {
      at = alignUp(at + source.slice(at, size, 'the index').size, 2);
      continue;
    }
    if (/^#1\/\d+$/.test(name)) {
      const length = Number(name.slice(3));
      if (length > LIMITS.nameBytes) throw overLimit(source.label, `a name of ${length} bytes`, LIMITS.nameBytes);
      name = source.read(at, length, "a member's name").toString().replaceAll('\0', '');
      at += length;
      size -= length;
    } else {
      name = (/^\/\d+/.test(name) ? longName(source, longNames, name) : name).replace(/\/$/, '');
    }
    yield { name, content: thin ? undefined : source.slice(at, size, `member ${name}`, `${source.label}(${name})`) };
    if (!thin) at = alignUp(at + size, 2);
  }
}

function longName(source: Source, table: Buffer, reference: string): string {
  const start = Number.parseInt(reference.slice(1), 10);
  const length = table.subarray(start, start + LIMITS.nameBytes).indexOf('\n');
  if (length < 0) throw source.damaged(`the member name ${reference} is not in the table of names`);
  source.budget.read(length, source.label);
  return table.toString('utf8', start, start + length);
}
