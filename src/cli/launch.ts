// `kiln COMPILER ARGS…`, where the C client cannot be built.
import { spawnSync } from 'node:child_process';
import os from 'node:os';
import { findProgram } from '../base/programs.ts';
import { SETTINGS } from '../base/settings.ts';
import { askForWork } from '../server/client.ts';
import { FRAME, type Reply } from '../server/protocol.ts';

function runPlain([name = '', ...args]: string[]): number {
  const file = findProgram(name, process.env, process.cwd());
  if (!file) {
    console.error(`kiln: ${name} is neither a command nor a program on PATH; see kiln --help`);
    return 127;
  }
  const { status, signal } = spawnSync(file, args, { stdio: 'inherit' });
  return status ?? (signal ? 128 + os.constants.signals[signal] : 126);
}

async function tryServer(argv: string[]): Promise<Reply | undefined> {
  const { env } = process;
  if (SETTINGS.disable.kind.parse(env.KILN_DISABLE ?? '', String)) return undefined;
  try {
    return await askForWork('compile', argv);
  } catch {
    return undefined;
  }
}

/** Returns the compiler's exit status. */
export async function launch(argv: string[]): Promise<number> {
  const { env } = process;
  // bin/kiln.sh moved NODE_OPTIONS here so that they would not affect this Node. Restore them for the compiler.
  if (env.KILN_DEFERRED_NODE_OPTIONS) env.NODE_OPTIONS = env.KILN_DEFERRED_NODE_OPTIONS;
  delete env.KILN_DEFERRED_NODE_OPTIONS;
  const reply = await tryServer(argv);
  if (reply) {
    process.stdout.write(reply.stdout);
    process.stderr.write(reply.stderr);
  }
  return reply?.ending === FRAME.exit ? reply.status : runPlain(argv);
}
