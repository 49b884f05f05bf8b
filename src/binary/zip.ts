// Python wheels, which are zip files. A member's name is only ever a label: nothing is written under it.
import fs from 'node:fs';
import path from 'node:path';
import { Readable } from 'node:stream';
import zlib from 'node:zlib';
import yauzl from 'yauzl';
import { errorCode, errorMessage, InputError } from '../base/errors.ts';
import { temporaryFolder, temporaryParent } from '../base/temporary.ts';
import { SNIFF_BYTES } from './image.ts';
import { Source } from './source.ts';

/** Small, because most members are dropped after their first bytes. */
const READ_BYTES = 64 * 1024;

type Wanted = (start: Buffer) => boolean;

class SourceReader extends yauzl.RandomAccessReader {
  constructor(private readonly source: Source) {
    super();
  }

  override _readStreamForRange(start: number, end: number): Readable {
    return Readable.from(this.chunks(start, end), { objectMode: false });
  }

  /** A generator, so that a bad range becomes the stream's error. */
  private *chunks(start: number, end: number): Generator<Buffer> {
    yield* this.source.slice(start, end - start, 'a zip record').chunks(READ_BYTES);
  }
}

/** The members whose first bytes are `wanted`. Each is valid until the next is asked for. */
export async function* readZip(source: Source, wanted: Wanted): AsyncGenerator<{ name: string; content: Source }> {
  const { zip, entries } = await listEntries(source).catch((error) => {
    throw explain(error, source, 'the zip directory');
  });
  for (const entry of entries) {
    const name = entryName(entry);
    const descriptor = await spool(zip, entry, wanted).catch((error) => {
      throw explain(error, source, `member ${name}`);
    });
    if (descriptor === undefined) continue;
    try {
      const label = `${source.label}(${name})`;
      yield { name, content: Source.ofFile(label, descriptor, source.budget) };
    } finally {
      fs.closeSync(descriptor);
    }
  }
}

/** Info-ZIP writes UTF-8 names without setting the flag that says so, and wheels are UTF-8 by definition. */
function entryName(entry: yauzl.Entry): string {
  return entry.fileName.toString();
}

/** The whole directory is charged first, so that a bomb is refused before any of it is unpacked. */
async function listEntries(source: Source): Promise<{ zip: yauzl.ZipFile; entries: yauzl.Entry[] }> {
  const options = { lazyEntries: true, autoClose: false, decodeStrings: false };
  const zip = await yauzl.fromRandomAccessReaderPromise(new SourceReader(source), source.size, options);
  source.budget.count('members', zip.entryCount, source.label);
  const entries: yauzl.Entry[] = [];
  for await (const entry of zip.eachEntry()) entries.push(entry);
  for (const entry of entries) source.budget.expand(entry.uncompressedSize, `${source.label}(${entryName(entry)})`);
  return { zip, entries };
}

/** Unpacks a member into a nameless temporary file, since a library may be larger than memory. */
async function spool(zip: yauzl.ZipFile, entry: yauzl.Entry, wanted: Wanted): Promise<number | undefined> {
  let descriptor: number | undefined;
  let pending = Buffer.alloc(0);
  let crc = 0;
  try {
    for await (const chunk of await zip.openReadStreamPromise(entry)) {
      pending = pending.length > 0 ? Buffer.concat([pending, chunk]) : chunk;
      if (descriptor === undefined) {
        if (pending.length < Math.min(SNIFF_BYTES, entry.uncompressedSize)) continue;
        if (!wanted(pending.subarray(0, SNIFF_BYTES))) return undefined;
        descriptor = openTemporary();
      }
      fs.writeFileSync(descriptor, pending);
      // Node has crc32 from 20.15.
      crc = zlib.crc32?.(pending, crc) ?? entry.crc32;
      pending = Buffer.alloc(0);
    }
    if (descriptor !== undefined && crc !== entry.crc32) throw new Error('it does not match its checksum');
    return descriptor;
  } catch (error) {
    if (descriptor !== undefined) fs.closeSync(descriptor);
    throw error;
  }
}

function openTemporary(): number {
  const folder = temporaryFolder(temporaryParent(), 'zip');
  try {
    return fs.openSync(path.join(folder, 'member'), 'wx+', 0o600);
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

function explain(error: unknown, source: Source, what: string): InputError {
  if (error instanceof InputError) return error;
  if (!/^E[A-Z]+$/.test(errorCode(error) ?? ''))
    return source.damaged(`${what} cannot be read (${errorMessage(error)})`);
  return new InputError(
    `${source.label}: ${what} cannot be unpacked (${errorMessage(error)}). Set TMPDIR to a writable folder with room.`,
  );
}
