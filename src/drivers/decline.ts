// How work in the server gives up: counted and logged, so that the client runs the plain tool.
import { errorMessage, InputError } from '../base/errors.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Engine } from '../engine/engine.ts';
import type { Request } from '../engine/session.ts';
import { Redactor } from '../record/redactor.ts';
import type { Declined } from './compile.ts';

export function decline(engine: Engine, { argv, env, signal, recorder }: Request, error: unknown): Declined {
  if (signal.aborted) return { reason: 'interrupted' };
  const reason =
    error instanceof Bypass ? error.reason : error instanceof InputError ? 'bad settings' : 'an error in Kiln';
  recorder?.declined(error);
  engine.counters.add(reason === 'the compile failed' ? 'failures' : `bypass: ${reason}`);
  const detail = error instanceof Bypass ? error.message : String((error as Error).stack);
  engine.log(new Redactor(env, recorder?.args).call(argv, detail));
  return error instanceof InputError
    ? { reason, warning: `kiln: ${errorMessage(error)}. Compiling without the cache.\n` }
    : { reason };
}
