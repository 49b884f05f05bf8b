// `kiln COMPILER ARGS…`, where the C client cannot be built.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import os from 'node:os';
import { errorCode } from '../base/errors.ts';
import type { Environment } from '../base/files.ts';
import { findProgram } from '../base/programs.ts';
import { SETTINGS } from '../base/settings.ts';
import { askForWork } from '../server/client.ts';
import { FRAME, type Reply } from '../server/protocol.ts';

export async function runPlain({
  argv: [name = '', ...args],
  env,
}: {
  argv: string[];
  env: Environment;
}): Promise<number> {
  const file = name.includes('/') ? name : findProgram(name, env, process.cwd());
  if (!file) {
    console.error(`kiln: ${name} is neither a command nor a program on PATH; see kiln --help`);
    return 127;
  }
  try {
    const child = spawn(file, args, { env, stdio: 'inherit' });
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal));
    const [status, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
    return status ?? 128 + os.constants.signals[signal];
  } catch (error) {
    console.error(`kiln: cannot run ${name}: ${errorCode(error)}`);
    return errorCode(error) === 'ENOENT' ? 127 : 126;
  }
}

async function tryServer(argv: string[]): Promise<Reply | undefined> {
  const { env } = process;
  const isOn = (value = ''): boolean => SETTINGS.disable.kind.parse(value, String) === true;
  if (isOn(env.KILN_DISABLE) && !isOn(env.KILN_RELATIVE_PATHS)) return undefined;
  try {
    return await askForWork('compile', argv);
  } catch {
    return undefined;
  }
}

/** NODE_OPTIONS were moved aside so that they would not affect this Node. This restores them for the compiler. */
export function usersEnvironment(): Environment {
  const { env } = process;
  if (env.KILN_DEFERRED_NODE_OPTIONS) env.NODE_OPTIONS = env.KILN_DEFERRED_NODE_OPTIONS;
  delete env.KILN_DEFERRED_NODE_OPTIONS;
  return env;
}

/** Returns the compiler's exit status. */
export async function launch(argv: string[]): Promise<number> {
  const env = usersEnvironment();
  const reply = await tryServer(argv);
  if (reply) {
    process.stdout.write(reply.stdout);
    process.stderr.write(reply.stderr);
  }
  return reply?.ending === FRAME.exit ? reply.status : runPlain(reply?.rewritten ?? { argv, env });
}
