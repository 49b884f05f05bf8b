// Finds the binaries in a file, an archive or a folder.
import fs from 'node:fs';
import path from 'node:path';
import { errorCode, errorMessage, InputError } from '../base/errors.ts';
import { isAr, readAr } from './ar.ts';
import { type Binary, looksLikeBinary, openBinary } from './binary.ts';
import { loadDecoders } from './decompress.ts';
import { ELF_MAGIC } from './elf.ts';
import { SNIFF_BYTES } from './image.ts';
import { LIMITS, overLimit } from './limits.ts';
import type { Unreadable } from './model.ts';
import { Source, startsWith } from './source.ts';

export interface Place {
  /** The file on disk that is or holds the binary. */
  file: string;
  /** The archive members that lead to it, outermost first. */
  members: string[];
}

/** The binary can be read only during the call. */
type Visitor = (binary: Binary, place: Place) => Promise<void>;

interface Scan {
  /** Of the input; for a folder, of all its files. */
  size: number;
  /** One unreadable file in a folder does not hide the others. */
  errors: Unreadable[];
}

export async function scan(input: string, visit: Visitor): Promise<Scan> {
  await loadDecoders();
  const result: Scan = { size: 0, errors: [] };
  try {
    const isFolder = fs.statSync(input).isDirectory();
    for (const file of isFolder ? listFolder(input) : [input]) {
      await withFile(file, file, async (source) => {
        result.size += source.size;
        if (!(await scanSource(source, { file, members: [] }, visit)) && !isFolder) throw unrecognised(source);
      }).catch((error) => result.errors.push(unreadable(file, error)));
    }
  } catch (error) {
    result.errors.push(unreadable(input, error));
  }
  return result;
}

/** False if it is neither a binary nor an archive. */
async function scanSource(source: Source, place: Place, visit: Visitor): Promise<boolean> {
  const start = source.peek(0, SNIFF_BYTES);
  if (!isAr(start) && !isZip(start)) {
    const binary = openBinary(source);
    if (binary) await visit(binary, place);
    return binary !== undefined;
  }
  const depth = place.members.length + 1;
  if (depth > LIMITS.archiveDepth) throw overLimit(source.label, `archives nest ${depth} deep`, LIMITS.archiveDepth);
  const members = isAr(start) ? readAr(source) : (await import('./zip.ts')).readZip(source, isReadable);
  for await (const { name, content } of members) {
    const scanMember = (member: Source) => scanSource(member, { ...place, members: [...place.members, name] }, visit);
    if (content) await scanMember(content);
    else if (depth === 1) await withFile(thinMember(place.file, name), `${source.label}(${name})`, scanMember);
    else throw new InputError(`${source.label}: a thin archive has no content to ship. Make it without ar's T.`);
  }
  return true;
}

function thinMember(archive: string, name: string): string {
  if (name.includes('\0')) throw new InputError(`${archive}: a member's name holds a NUL. Make the archive again.`);
  return path.resolve(path.dirname(archive), name);
}

const isZip = (start: Buffer) => startsWith(start, 'PK\x03\x04') || startsWith(start, 'PK\x05\x06');
const isReadable = (start: Buffer) => isAr(start) || isZip(start) || looksLikeBinary(start);

/** Without O_NONBLOCK, opening a named pipe would wait for a writer. */
export const FOR_READING = fs.constants.O_RDONLY | fs.constants.O_NONBLOCK;

async function withFile<T>(file: string, label: string, action: (source: Source) => Promise<T>): Promise<T> {
  const descriptor = fs.openSync(file, FOR_READING);
  try {
    if (fs.fstatSync(descriptor).isFile()) return await action(Source.ofFile(label, descriptor));
    throw new InputError(`${label}: this is not a regular file. Save its content to one, and name that.`);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Each file once, under its own name in preference to a link's. Links to folders are not followed: they can loop. */
function listFolder(root: string): string[] {
  const files: string[] = [];
  const links: string[] = [];
  const folders = [root];
  for (const folder of folders) {
    for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
      const list = entry.isDirectory() ? folders : entry.isFile() ? files : entry.isSymbolicLink() ? links : [];
      list.push(path.join(folder, entry.name));
    }
  }
  const linkedFiles = links.sort().filter((link) => fs.existsSync(link) && fs.statSync(link).isFile());
  const seen = new Set(linkedFiles.length > 0 ? files.map((file) => fs.realpathSync.native(file)) : []);
  for (const link of linkedFiles) {
    const real = fs.realpathSync.native(link);
    if (!seen.has(real)) files.push(link);
    seen.add(real);
  }
  return files.sort();
}

function unrecognised(source: Source): InputError {
  const found = startsWith(source.peek(0, 4), ELF_MAGIC)
    ? 'this ELF file is not a 64-bit little-endian program, library or object'
    : source.size === 0
      ? 'the file is empty'
      : 'this is not a kind of file that holds device code';
  return new InputError(
    `${source.label}: ${found}. Name an executable, library, object, static archive, wheel, folder, fat binary, bundle or code object.`,
  );
}

/** Anything but bad input or a refusal by the system is a fault in Kiln, and must not pass for either. */
function unreadable(file: string, error: unknown): Unreadable {
  if (error instanceof InputError) return { file, message: error.message };
  if (!(error instanceof Error && 'syscall' in error)) throw error;
  const cure = errorCode(error) === 'EACCES' ? 'Check its permissions.' : 'Check the path.';
  return { file, message: `${file}: cannot be read (${errorMessage(error)}). ${cure}` };
}
