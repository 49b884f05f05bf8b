import type { Built } from '../engine/whole-result.ts';
import type { Wrappers } from './dry-run.ts';
import type { CompilerCall } from './nodes.ts';

export interface PlannedCompile {
  /** Set if there are wrappers, and dry runs show all that they do. */
  wrappers: Wrappers | undefined;
  build(): Promise<Built>;
}

/** Asks the compiler for its plan. That compiles nothing and writes nothing. */
export type Driver = (call: CompilerCall) => Promise<PlannedCompile>;
