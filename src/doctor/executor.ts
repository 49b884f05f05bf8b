// Whether the build farm answers, and really compiles with this machine's first compiler.
import { variableOf } from '../base/settings.ts';
import { farmSettingsOf } from '../farm/settings.ts';
import { firstLogged } from '../store/log.ts';
import type { Fault } from '../store/remote/backend.ts';
import { type DoctorFinding, type Examination, failed, ok, warning } from './check.ts';
import type { CompilerCandidate } from './compilers.ts';
import { unanswered } from './remotes.ts';
import { KILN, type Run, trials, writeSample } from './trial.ts';

const PASSED_ON = ['executor', 'executor_platform', 'executor_image', 'executor_tools'] as const;

async function tryFarm(examination: Examination, compiler: CompilerCandidate, run: Run): Promise<DoctorFinding> {
  const { settings, env, scratch } = examination;
  const { problem } = await run([KILN, ...writeSample(compiler, scratch)], {
    ...Object.fromEntries(PASSED_ON.map((name) => [variableOf(name), settings[name]])),
    KILN_EXECUTOR_TOKEN: farmSettingsOf(settings, env)?.location.options.token,
    KILN_EXECUTOR_MODE: 'remote-first',
    KILN_EXECUTOR_MIN_TIME: '0s',
    KILN_RECACHE: '1',
  });
  if (problem) return warning(`${compiler.file} failed, so the farm was not tried: ${problem}`, 'see the compilers');
  const { farm } = JSON.parse((await run([KILN, 'stats', '--zero', '--json'])).stdout);
  const [reason] = Object.keys(farm.keptLocal);
  if (farm.steps > 0 && !reason) return ok(`it ran ${farm.steps} of the steps of ${compiler.file}`);
  const example = firstLogged(`${scratch}/store`);
  const cure = farm.errors['other tools']
    ? "give the workers this machine's compilers, or set KILN_EXECUTOR_TOOLS=send"
    : 'check that KILN_EXECUTOR_PLATFORM matches a worker; docs/farm.md says what workers need';
  return failed(`steps of ${compiler.file} ran here instead: ${example || reason || 'none can be sent'}`, cure);
}

export async function* checkExecutor(examination: Examination): AsyncGenerator<DoctorFinding> {
  const executor = farmSettingsOf(examination.settings, examination.env);
  const { executor: url, executor_token: token } = examination.settings;
  if (token && url?.trim() !== 'none' && executor?.location.options.token !== token) {
    const reason = executor ? `it is not for ${executor.location.label}` : 'no build farm is set';
    const cure = 'unset it, or set it beside a KILN_EXECUTOR whose URL has no credentials';
    yield warning(`KILN_EXECUTOR_TOKEN is not used: ${reason}`, cure);
  }
  if (!executor) return yield ok('no build farm is set');
  const farm = new (await import('../farm/farm.ts')).Farm(executor);
  try {
    yield ok(`${executor.location.label} answers, in version ${(await farm.check()).version} of the API`);
  } catch (fault) {
    return yield unanswered(executor.location, fault as Fault);
  } finally {
    farm.close();
  }
  const compiler = examination.compilers.find(({ untrusted }) => !untrusted);
  if (compiler) yield* trials(examination, [compiler], (tried, run) => tryFarm(examination, tried, run));
}
