// A link through a wrapper is stored with what the wrapper runs, as a compile is (drivers/dry-run.ts).
import path from 'node:path';
import { driverFor } from '../../drivers/choose.ts';
import { type DryRun, dryRun, findWrapperCommands, noteWrapperCommands } from '../../drivers/dry-run.ts';
import type { Context, Session } from '../../engine/session.ts';
import type { Step } from '../../engine/step.ts';

/** Undefined for a program that has no plan to give, such as `ar`. */
async function planLink(session: Session): Promise<DryRun | undefined> {
  const { argv, env } = session.request;
  const [program = ''] = argv;
  if (!driverFor(program)) return undefined;
  return dryRun(session, argv, env, [path.basename(program).includes('nvcc') ? '--dryrun' : '-###'], false);
}

export function findWrappersByDryRun(context: Context): void {
  context.resolver.findWrapperCommands = () =>
    findWrapperCommands(context, context.request.argv, async (session) => (await planLink(session))?.wrappers);
}

/** Call before the link runs. Gives the part of its step that vouches for the wrappers. */
export async function explainWrappers(session: Session): Promise<Pick<Step, 'explainsWrappers'>> {
  const planned = await planLink(session);
  if (!planned?.wrappers) return {};
  await noteWrapperCommands(session, session.request.argv, planned.wrappers);
  return { explainsWrappers: planned.predicts };
}
