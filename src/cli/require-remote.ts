// The check behind `kiln server start --require-remote`.
import type { Environment } from '../base/files.ts';
import type { Settings } from '../base/settings.ts';
import { problemWith } from '../doctor/remotes.ts';
import { locationsOf } from '../store/remote/configure.ts';

/** The statuses are those of Composable Kernel's sccache wrapper, which CI scripts test for. */
export type RemoteCheck = { remotes: string[] } | { status: 10 | 20; problem: string };

export async function checkRemotes(settings: Settings, env: Environment): Promise<RemoteCheck> {
  const locations = locationsOf(settings, env);
  if (locations.length === 0) return { status: 10, problem: 'no shared cache is set; put its URL in KILN_REMOTE' };
  const problems = await Promise.all(locations.map((location) => problemWith(location, settings, env)));
  const problem = problems.find(Boolean);
  return problem
    ? { status: 20, problem: `the shared cache ${problem.message}; ${problem.cure}` }
    : { remotes: locations.map(({ label }) => label) };
}
