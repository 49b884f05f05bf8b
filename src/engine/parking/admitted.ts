// What the local executor and the ways to run a parked step hand to each other.
import type { NativeProgram } from '../../base/install.ts';
import type { Launch } from '../run-traced.ts';
import type { Task } from '../types.ts';
import type { Loan } from './lender.ts';

export interface Prepared {
  here: string;
  launch: Launch;
}

/** What the local executor gives to a step that the scheduler has admitted. */
export interface Admitted {
  caller: Loan['caller'];
  /** Makes a private folder with these inputs, and the launch that uses it and preloads `library`. */
  prepare(inputs: Task['inputs'], library?: string): Prepared;
  /** Undefined if it cannot be used. */
  library(name: NativeProgram): string | undefined;
}
