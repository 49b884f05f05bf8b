// Lets machines agree on a module id without sharing the front end that makes it, whose output holds source text.
//
// The id hashes the source's real path, and the host object and some device code hold the id. So the machine that first
// runs the front end shares that path, under the step's key. Another machine gives its own front end the same path, and
// gets the output that it would have taken from the shared step. Its code generation then has the first machine's keys.
import { type Digest, digestOfRecord } from '../../base/digest.ts';
import { sharesSource } from '../../base/settings.ts';
import { tryStoring } from '../../engine/results.ts';
import type { Session } from '../../engine/session.ts';
import type { Shortcut, Step, StepResult } from '../../engine/step.ts';
import { recordOf } from '../../engine/step-key.ts';
import type { FrontNotes } from './front.ts';

const PATH_OPTION = '--orig_src_path_name';

async function pathFromElsewhere(session: Session, key: Digest): Promise<string | undefined> {
  const accept = (source: unknown, foreign: boolean): boolean =>
    foreign && typeof source === 'string' && /^\/[^\0]*$/.test(source);
  return session.settings.recache
    ? undefined
    : (await session.engine.results.find<string>(session, key, { accept }))?.result;
}

function runAs(source: string, step: Step<FrontNotes>): Shortcut<FrontNotes> {
  return async (execute) => {
    const argv = step.argv.with(step.argv.indexOf(PATH_OPTION) + 1, source);
    const result = await execute({ ...step, argv, ignores: [...(step.ignores ?? []), source], mayFail: true });
    const { moduleId } = result.status === 0 ? result.notes : {};
    return moduleId && { ...result, notes: { ...result.notes, moduleId: { ...moduleId, source } } };
  };
}

/** Runs a step of cudafe++ or cicc. */
export async function runWithSharedId(session: Session, step: Step<FrontNotes>): Promise<StepResult<FrontNotes>> {
  const { engine, settings } = session;
  const { key: stepKey } = step;
  // A user who gives the seed expects the plain compiler's id.
  const makesFreeId = stepKey?.args?.includes('--gen_module_id_file') && !stepKey.args.includes('--frandom-seed');
  if (!stepKey || !makesFreeId || stepKey.positional || step.generatesCode) return session.run(step);
  const key = digestOfRecord(['path in the module id', recordOf(session, step, stepKey)]);
  let isFirst = false;
  const shortcut: Shortcut<FrontNotes> = async (execute) => {
    const source = await pathFromElsewhere(session, key);
    isFirst = source === undefined;
    return source === undefined || step.argv.includes(source) ? undefined : runAs(source, step)(execute);
  };
  const result = await session.run({ ...step, shortcut });
  const source = result.notes.moduleId?.source;
  // The path is passed on only if it was seen to reach nothing but the id.
  const isPortable = !result.positional && ![...result.facts.keys()].some((name) => name.startsWith('root:'));
  if (isFirst && source && isPortable && !result.uncacheableReason && !settings.readonly && !sharesSource(settings))
    session.behindReply(tryStoring(engine, () => engine.results.save(session, key, new Map(), source)));
  return result;
}
