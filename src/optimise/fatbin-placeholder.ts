// nvcc's fat binary enters the host compile as C text: one `asm` block of data, and an array's length.
// These are the texts that stand in for it while the host is detached.
import fs from 'node:fs';
import { piecesOf, statOf } from '../base/files.ts';
import type { ByteString } from '../base/roots.ts';
import type { NvccCall } from '../drivers/nodes.ts';
import { binaryBeside, fatbinary } from '../drivers/nvcc/host.ts';
import type { NvccCommand } from '../drivers/nvcc/plan.ts';
import type { Artifact } from '../engine/artifact.ts';
import type { Session } from '../engine/session.ts';
import { outputOf } from '../engine/step.ts';
import { HERE } from '../inputs/trace.ts';

export interface Placeholder {
  text: Artifact;
  /** What it puts into the section. */
  bytes: Buffer;
  /** It stands only for a text with the same `frameOf`. */
  frame: string;
}

const DATA = '".quad';
const END_BYTES = 4096;

/** The text before the lines of data and after them, and the number of all its lines. */
function partsOf(file: string): { head: string; tail: string; lines: number } {
  let [start, end, lines] = ['', '', 0];
  for (const piece of piecesOf(file, 1 << 20)) {
    start ||= piece.toString('latin1', 0, END_BYTES);
    end = (end + piece.toString('latin1', Math.max(0, piece.length - END_BYTES))).slice(-END_BYTES);
    for (let at = piece.indexOf(10); at >= 0; at = piece.indexOf(10, at + 1)) lines += 1;
  }
  return {
    head: start.slice(0, start.indexOf(DATA)),
    tail: end.slice(end.indexOf('\n', end.lastIndexOf(DATA))),
    lines,
  };
}

const joinFrame = ({ head, tail }: ReturnType<typeof partsOf>): string => head + tail.replace(/\[\d+\]/, '[]');

/** The text less the data and its length. */
export const frameOf = (file: string): string => joinFrame(partsOf(file));

/** A fat binary with no code, which is there before any device step has run. */
export async function emptyPlaceholder(call: NvccCall, packer: NvccCommand): Promise<Placeholder> {
  const [name = ''] = packer.makes.values();
  const bare = { ...packer, argv: packer.argv.filter((arg) => !arg.includes(`file=${HERE}/`)) };
  const text = outputOf(await fatbinary(call, bare, {}, true), name);
  const file = await call.session.fileOf(text);
  return { text, bytes: fs.readFileSync(binaryBeside(file)), frame: frameOf(file) };
}

/** The real text with zeros for its data, in as many lines of C and of assembly. */
export function sizedPlaceholder(session: Session, real: string): Placeholder | undefined {
  const parts = partsOf(real);
  const { head, tail, lines } = parts;
  const size = Math.ceil((statOf(binaryBeside(real))?.size ?? 0) / 8) * 8;
  const breaksInData = lines - ((head + tail).split('\n').length - 1);
  if (breaksInData < 0 || !tail.includes(`[${size / 8}]`)) return undefined;
  const text = `${head}".zero ${size}\\n"${'\n"\\n"'.repeat(breaksInData)}${tail}`;
  return { text: session.artifactFrom(text as ByteString), bytes: Buffer.alloc(size), frame: joinFrame(parts) };
}
