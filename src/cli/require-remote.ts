// The check behind `kiln server start --require-remote`.
import type { Environment } from '../base/files.ts';
import type { Settings } from '../base/settings.ts';
import { locationsOf } from '../store/remote/configure.ts';
import { Link, PATIENCE } from '../store/remote/link.ts';

/** The statuses are those of Composable Kernel's sccache wrapper, which CI scripts test for. */
export type RemoteCheck = { remotes: string[] } | { status: 10 | 20; problem: string };

export async function checkRemotes(settings: Settings, env: Environment): Promise<RemoteCheck> {
  const locations = locationsOf(settings, env);
  if (locations.length === 0) return { status: 10, problem: 'no shared cache is set; put its URL in KILN_REMOTE' };
  const problems = await Promise.all(
    locations.map(async (location) => {
      const link = new Link(location, env, settings.remote_timeout, () => {});
      const fault = await link.check(PATIENCE.probe, true);
      await link.close();
      const cure = fault?.kind === 'denied' ? 'check the credentials' : 'check its address and that it is up';
      return fault && `the shared cache ${location.label} does not answer (${fault.kind}: ${fault.message}); ${cure}`;
    }),
  );
  const problem = problems.find(Boolean);
  return problem ? { status: 20, problem } : { remotes: locations.map(({ label }) => label) };
}
