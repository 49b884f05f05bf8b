// Steps that write the user's outputs themselves, and perhaps other files that are named after those.
import fs from 'node:fs';
import { dirname } from 'node:path';
import { statOf, under } from '../base/files.ts';
import type { Output } from '../engine/artifact.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Session } from '../engine/session.ts';
import type { Facts } from '../inputs/facts.ts';

/** Compilers remove a half-written output when they are interrupted, but steps are stopped with SIGKILL. */
export async function withoutHalfOutputs<T>(files: string[], compile: () => Promise<T>): Promise<T> {
  const before = files.map((file) => statOf(file, false)?.ctimeMs);
  try {
    return await compile();
  } catch (error) {
    for (const [at, file] of files.entries()) {
      const now = statOf(file, false);
      if (now?.isFile() && now.ctimeMs !== before[at]) fs.rmSync(file, { force: true });
    }
    throw error;
  }
}

/** Copies a step's side outputs, and gives the facts under which a hit may write them. */
export function keepSideOutputs(session: Session, files: readonly string[]): { outputs: Output[]; facts: Facts } {
  const { resolver } = session;
  const facts: Facts = new Map();
  // The compiler may have made the folder, which a hit would not.
  for (const file of files) resolver.note(facts, 'kind', resolver.mask(dirname(file)));
  return { outputs: files.map((path) => ({ path, content: session.copyOf(path) })), facts };
}

/** Removes the outputs that an earlier compile has left, as a failing clang does, and gcc if it has started the assembler. */
export function removeEarlierOutputs({ request }: Session, outputs: readonly string[]): void {
  request.signal.throwIfAborted();
  for (const file of outputs.map((output) => under(request.cwd, output))) {
    if (statOf(file, false)?.isFile() === false) throw new Bypass('the output is not a regular file', file);
    fs.rmSync(file, { force: true });
  }
}
