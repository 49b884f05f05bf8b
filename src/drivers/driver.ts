import type { ByteString } from '../base/roots.ts';
import type { Layout } from '../command/layout.ts';
import type { Session } from '../engine/session.ts';
import type { Messages, PlainCost } from '../engine/types.ts';
import type { Built } from '../engine/whole-result.ts';
import type { Wrappers } from './dry-run.ts';

/** A compiler call. */
export interface CompilerCall {
  session: Session;
  layout: Layout;
  /** The command as it would run without Kiln. */
  argv: string[];
  /** distcc or icecc, if the call names one before the compiler. */
  distributor?: string | undefined;
}

export interface PlannedCompile {
  /** Set if there are wrappers, and dry runs show all that they do. */
  wrappers: Wrappers | undefined;
  build(): Promise<Built>;
}

/** Asks the compiler for its plan. That compiles nothing and writes nothing. */
export type Driver = (call: CompilerCall) => Promise<PlannedCompile>;

export function joinCosts(parts: readonly PlainCost[]): PlainCost {
  return { cpuMs: parts.reduce((sum, { cpuMs }) => sum + cpuMs, 0), reused: parts.some(({ reused }) => reused) };
}

export function joinMessages(parts: readonly Messages[]): Messages {
  const join = (stream: keyof Messages): ByteString => parts.map((part) => part[stream]).join('') as ByteString;
  return { stdout: join('stdout'), stderr: join('stderr') };
}
