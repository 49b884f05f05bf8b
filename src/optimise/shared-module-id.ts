// Lets machines agree on a module id without sharing the front end that makes it, whose output holds source text.
//
// The id hashes the source's real path, and the host object and some device code hold the id. So the machine that first
// runs the front end shares that path, under the step's key. Another machine gives its own front end the same path, and
// gets the output that it would have taken from the shared step. Its code generation then has the first machine's keys.
//
// It acts only on a step that token keys have freed from its paths, so it follows them in the list and shares their switch.
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { sharesSource } from '../base/settings.ts';
import type { Optimisation } from '../drivers/nodes.ts';
import type { FrontNotes } from '../drivers/nvcc/files.ts';
import { tryStoring } from '../engine/results.ts';
import type { Session } from '../engine/session.ts';
import type { Shortcut } from '../engine/step.ts';
import { recordOf } from '../engine/step-key.ts';
import { eachFact, isOfRoot } from '../inputs/facts.ts';

const PATH_OPTION = '--orig_src_path_name';

async function pathFromElsewhere(session: Session, key: Digest): Promise<string | undefined> {
  const accept = (source: unknown, foreign: boolean): boolean =>
    foreign && typeof source === 'string' && /^\/[^\0]*$/.test(source);
  return session.settings.recache
    ? undefined
    : (await session.engine.results.find<string>(session, key, { accept }))?.result;
}

export const sharedModuleId: Optimisation = {
  name: 'shared module id',
  setting: 'token_keys',
  rules: {
    'front-end step': {
      async run(node, next) {
        const { session } = node.call;
        const { engine, settings } = session;
        const { step, command } = node;
        // A user who gives the seed expects the plain compiler's id.
        const makesFreeId = command.argv.includes('--gen_module_id_file') && !command.argv.includes('--frandom-seed');
        if (!makesFreeId || step.key.positional || step.generatesCode) return next(node);
        const key = digestOfRecord(['path in the module id', recordOf(session, step, step.key)]);
        let isFirst = false;
        const shortcut: Shortcut<FrontNotes> = async (planned, execute) => {
          const source = await pathFromElsewhere(session, key);
          isFirst = source === undefined;
          if (source === undefined || planned.argv.includes(source)) return undefined;
          const argv = planned.argv.with(planned.argv.indexOf(PATH_OPTION) + 1, source);
          const result = await execute({ ...planned, argv, ignores: [source], mayFail: true });
          const { moduleId } = result.status === 0 ? result.notes : {};
          return moduleId && { ...result, notes: { ...result.notes, moduleId: { ...moduleId, source } } };
        };
        const result = await next({ ...node, step: { ...step, shortcut } });
        const source = result.notes.moduleId?.source;
        // The path is passed on only if the result holds no line numbers and is tied to no checkout.
        const isPortable = !result.positional && ![...eachFact(result.facts)].some(([kind]) => isOfRoot(kind));
        if (
          isFirst &&
          source &&
          isPortable &&
          !result.uncacheableReason &&
          !settings.readonly &&
          !sharesSource(settings)
        )
          session.behindReply(tryStoring(engine, () => engine.results.save(session, key, new Map(), source)));
        return result;
      },
    },
  },
};
