import path from 'node:path';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import type { Output } from '../engine/artifact.ts';
import type { Session } from '../engine/session.ts';
import type { PlainCost } from '../record/recorder.ts';
import type { Wrappers } from './dry-run.ts';
import type { Layout } from './layout.ts';

/** A compiler call. */
export interface CompilerCall {
  session: Session;
  layout: Layout;
  /** The command as it would run without Kiln. */
  argv: string[];
}

export interface Messages {
  /** Byte strings. */
  stdout: string;
  stderr: string;
}

export interface Built extends Messages, PlainCost {
  status: number;
  /** A dependency file's content is a Buffer, so that its paths can follow the checkout. */
  outputs: Output[];
  /** The compiler wrote the outputs itself. */
  inPlace?: boolean;
  /** The call ended in a host link, which is not cached. */
  linked?: boolean;
  /**
   * Where else the outputs may be used, given the unit id in them: at the same place in another
   * checkout (`place`), or only from this very call (`call`). Unset when the id cannot clash.
   */
  boundTo?: 'place' | 'call' | undefined;
  /** How to make the plain compiler choose the same unit id, if it can: options, and the call that they hold for. */
  pin?: { args: string[]; source?: string | undefined } | undefined;
}

export interface PlannedCompile {
  /** Set if there are wrappers, and dry runs show all that they do. */
  wrappers: Wrappers | undefined;
  build(): Promise<Built>;
}

/** Asks the compiler for its plan. That compiles nothing and writes nothing. */
export type Driver = (call: CompilerCall) => Promise<PlannedCompile>;

/**
 * Differs between any two units of one build, and is the same in every checkout of a named project.
 * `files` are the unit's source and output.
 */
export function unitIdentity({ layout }: CompilerCall, files: string[], options: string[] = []): Digest {
  const name = layout.projectName();
  const words = [...files.map((file) => path.resolve(layout.folder, file)), ...options];
  return digestOfRecord([name, name ? words.map((word) => layout.marked.text.mask(word)) : words]);
}

export function joinCosts(parts: readonly PlainCost[]): PlainCost {
  return { cpuMs: parts.reduce((sum, { cpuMs }) => sum + cpuMs, 0), reused: parts.some(({ reused }) => reused) };
}

export function joinMessages(parts: readonly Messages[]): Messages {
  return { stdout: parts.map(({ stdout }) => stdout).join(''), stderr: parts.map(({ stderr }) => stderr).join('') };
}
