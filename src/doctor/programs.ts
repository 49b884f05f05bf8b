// Kiln's own parts: the C client, the tracer and the server.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { errorMessage } from '../base/errors.ts';
import { nativeProgram, REBUILD_CURE, whyNativeIsMissing } from '../base/install.ts';
import { runTraced } from '../engine/run-traced.ts';
import { TRACING_ADVICE } from '../report/cures.ts';
import { askStatus } from '../server/client.ts';
import type { ServerStatus } from '../server/protocol.ts';
import { type DoctorFinding, type Examination, failed, ok } from './check.ts';

const TIMEOUT_MS = 30_000;

const missing = (): DoctorFinding => failed(`${whyNativeIsMissing()}, so nothing is cached`, REBUILD_CURE);

export function checkClient(): DoctorFinding[] {
  const client = nativeProgram('client');
  if (!client) return [missing()];
  // A working client exits with 125 when called without arguments.
  if (spawnSync(client, { stdio: 'ignore', timeout: TIMEOUT_MS }).status === 125) return [ok(client)];
  return [failed(`${client} does not run`, `remove it; then, ${REBUILD_CURE}`)];
}

export async function checkTracer({ env, scratch, signal }: Examination): Promise<DoctorFinding[]> {
  const tracer = nativeProgram('trace');
  if (!tracer) return [missing()];
  const folder = fs.mkdtempSync(`${scratch}/traced-`);
  const witness = `${scratch}/witness`;
  fs.writeFileSync(witness, '');
  const argv = ['/bin/sh', '-c', ': <"$0"', witness];
  const launch = { tracer, argv, cwd: folder, env, umask: 0o077, columns: undefined, folder, signal, onStart() {} };
  const problem = await runTraced(launch).then(
    ({ accesses }) => (accesses.some(({ path }) => path === witness) ? undefined : 'it missed a file that was read'),
    errorMessage,
  );
  if (!problem) return [ok('it sees what a program reads')];
  const cure = `${TRACING_ADVICE.replaceAll('`', '')}; if tracing is allowed, install Kiln again`;
  return [failed(`the tracer does not work (${problem}), so nothing is cached`, cure)];
}

/** Does not start a server, which would keep this process's limits and priority for the builds that follow. */
export async function checkServer({ signal }: Examination): Promise<DoctorFinding[]> {
  const deadline = AbortSignal.timeout(TIMEOUT_MS);
  const reply = await askStatus({ signal: AbortSignal.any([signal, deadline]) });
  if (deadline.aborted) return [failed('it runs but does not answer', 'end the process that runs server.js')];
  if (!reply) return [ok('none runs; the next compile starts one')];
  const { pid, version, jobs } = JSON.parse(reply.stdout.toString()) as ServerStatus;
  return [ok(`process ${pid}, version ${version}, up to ${jobs} steps at once`)];
}
