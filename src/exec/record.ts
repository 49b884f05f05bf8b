// The record of a `kiln exec`. Its command runs in the caller, between two questions to the server.

import { loadSettings } from '../base/config.ts';
import type { Digest } from '../base/digest.ts';
import { Lru } from '../base/lru.ts';
import type { Compiled } from '../drivers/compile.ts';
import type { Engine } from '../engine/engine.ts';
import type { Request } from '../engine/session.ts';
import type { KeyBreakdown } from '../record/key-breakdown.ts';
import { Recorder } from '../record/recorder.ts';
import { type Question, serveExec, surroundings } from './serve.ts';

/** Goes with the questions `restore`, `save` and `ran`. */
export interface About {
  /** Tells this call from the others of its process. */
  id: string;
  command: readonly string[];
  outputs: readonly string[];
  outline?: KeyBreakdown | undefined;
}

/** The last question of a call whose command ran. */
export interface Ended {
  ask: 'ran';
  at: number;
  ms: number;
  status: number;
  notStored: string | undefined;
}

const running = new Lru<string, Recorder>(256);

function open(engine: Engine, request: Request, { command, outputs, outline }: About, key?: Digest): Recorder {
  // It outlives the connection of its first question.
  const recorder = new Recorder(
    engine,
    { ...request, argv: [...command], signal: new AbortController().signal },
    'exec',
  );
  recorder.outputs = outputs;
  if (key && outline) {
    const context = { ...surroundings(engine, request), settings: loadSettings(request.env, request.cwd) };
    recorder.identify({ context, key, outline: () => outline, family: () => JSON.stringify([request.cwd, outputs]) });
  }
  return recorder;
}

function questionIn({ argv }: Request): ((Question | Ended) & { about?: About }) | undefined {
  try {
    return JSON.parse(argv[0] ?? '');
  } catch {
    // `serveExec` reports it.
    return undefined;
  }
}

export async function serveRecordedExec(engine: Engine, request: Request): Promise<Compiled> {
  const question = questionIn(request);
  const about = question?.about;
  if (!about || question.ask === 'tool') return serveExec(engine, request);
  const recorder = running.get(about.id) ?? open(engine, request, about, 'key' in question ? question.key : undefined);
  running.delete(about.id);
  if (question.ask === 'ran') {
    const { at, ms, status, notStored } = question;
    recorder.at = Math.min(recorder.at, at);
    recorder.notStored = notStored;
    recorder.steps.other({ name: 'command', where: 'local', at, ms, causes: [] });
    await recorder.finish(recorder.keyed || status !== 0 || !notStored ? { status } : { reason: notStored });
    return { status: 0, stdout: '', stderr: '' };
  }
  const answer = await serveExec(engine, { ...request, recorder });
  if (question.ask === 'restore' && answer.status === 0) {
    recorder.hit(recorder.lastCostMs());
    await recorder.finish({ status: 0 });
  } else {
    await running.set(about.id, recorder).missed();
  }
  return answer;
}
