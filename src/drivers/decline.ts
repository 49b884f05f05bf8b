// How a feature's work in the server gives up: counted and logged, so that the client runs the plain tool.
import { Bypass } from '../engine/bypass.ts';
import type { Engine } from '../engine/engine.ts';
import type { Request } from '../engine/session.ts';
import type { Declined } from './compile.ts';

export function decline(engine: Engine, { argv, signal }: Request, error: unknown): Declined {
  if (signal.aborted) return { reason: 'interrupted' };
  const reason = error instanceof Bypass ? error.reason : 'an error in Kiln';
  engine.counters.add(`bypass: ${reason}`);
  engine.log(`${argv.join(' ').slice(0, 500)}\n  ${error instanceof Bypass ? error.message : (error as Error).stack}`);
  return { reason };
}
