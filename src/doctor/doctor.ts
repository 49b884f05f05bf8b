// Runs every check in turn.
import fs from 'node:fs';
import { errorMessage } from '../base/errors.ts';
import { temporaryFolder, temporaryParent } from '../base/temporary.ts';
import { Counters } from '../store/counters.ts';
import { Store } from '../store/store.ts';
import { findBuilds } from './builds.ts';
import type { Check, DoctorFinding, Examination, Result } from './check.ts';
import { findCompilers } from './compilers.ts';
import { checkExecutor } from './executor.ts';
import { checkClient, checkServer, checkTracer } from './programs.ts';
import { checkRemotes } from './remotes.ts';
import { checkSettings, usableSettings } from './settings.ts';
import { type BuildSetup, setupFor } from './setup.ts';
import { checkBypasses, checkStore } from './store.ts';
import { checkCompilers } from './trial.ts';
import { checkWrapping } from './wrapping.ts';

/** The names are part of the JSON. */
const CHECKS: [name: string, check: Check][] = [
  ['settings', checkSettings],
  ['store', checkStore],
  ['client', checkClient],
  ['tracer', checkTracer],
  ['server', checkServer],
  ['remote', checkRemotes],
  ['compiler', checkCompilers],
  ['executor', checkExecutor],
  ['build', checkWrapping],
  ['bypasses', checkBypasses],
];

/** `folder` is a build folder or the folder above some, by default this one. `named` are the only compilers to try. */
export async function examine(
  folder: string | undefined,
  named: string[] | undefined,
  signal: AbortSignal,
  onResult: (result: Result) => void,
): Promise<{ checks: Result[]; setup: BuildSetup }> {
  const [env, cwd] = [process.env, process.cwd()];
  const settings = usableSettings(env, cwd);
  const builds = findBuilds(folder, env, cwd);
  const compilers = findCompilers(named, builds, env, cwd);
  const counts = new Counters(new Store(settings.dir)).read();
  const scratch = temporaryFolder(fs.realpathSync(temporaryParent()), 'doctor');
  const examination: Examination = { env, cwd, settings, counts, builds, compilers, scratch, signal };
  const checks: Result[] = [];
  try {
    for (const [name, check] of CHECKS) {
      const add = (finding: DoctorFinding): void => {
        signal.throwIfAborted();
        const result = { check: name, ...finding };
        checks.push(result);
        onResult(result);
      };
      try {
        for await (const finding of await check(examination)) add(finding);
      } catch (error) {
        add({ status: 'failed', message: errorMessage(error) });
      }
    }
  } finally {
    fs.rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
  }
  return { checks, setup: setupFor(compilers, env, cwd) };
}
