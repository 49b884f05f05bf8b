// Whether the shared caches answer.
import type { Environment } from '../base/files.ts';
import type { Settings } from '../base/settings.ts';
import type { Fault } from '../store/remote/backend.ts';
import { remotesOf } from '../store/remote/configure.ts';
import { Link, PATIENCE } from '../store/remote/link.ts';
import type { Location } from '../store/remote/location.ts';
import { type DoctorFinding, type Examination, failed, ok, warning } from './check.ts';

export function unanswered({ label }: Location, { kind, message }: Fault): DoctorFinding {
  const cure = kind === 'denied' ? 'check the credentials' : 'check its address and that it is up';
  return failed(`${label} does not answer (${kind}: ${message})`, cure);
}

export async function problemWith(
  location: Location,
  settings: Settings,
  env: Environment,
): Promise<DoctorFinding | undefined> {
  const link = new Link(location, env, settings.remote_timeout, () => {});
  const fault = await link.check(PATIENCE.probe, true);
  await link.close();
  return fault && unanswered(location, fault);
}

export async function checkRemotes({ settings, env, counts }: Examination): Promise<DoctorFinding[]> {
  const { locations, unused } = remotesOf(settings, env);
  const warnings = unused.map(({ problem, cure }) => warning(problem, cure));
  if (locations.length === 0) return warnings.length > 0 ? warnings : [ok('no shared cache is set')];
  const answers = await Promise.all(
    locations.map(async (location) => (await problemWith(location, settings, env)) ?? ok(`${location.label} answers`)),
  );
  const findings = [...answers, ...warnings];
  // Writing is not tried, so only past builds can show that it fails.
  const dropped = counts.get('remote uploads dropped');
  return dropped ? [...findings, warning(`${dropped} uploads were given up`, 'kiln stats shows the errors')] : findings;
}
