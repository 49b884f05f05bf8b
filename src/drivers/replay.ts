// A wrapper that waits for its driver may act on a failure: hipcc prints the command, and a script may change the status.
// So the user's command runs once more, and a preloaded library (native/replay.c) makes the driver repeat the failure at once.
import fs from 'node:fs';
import { nativeProgram } from '../base/install.ts';
import { asBytes, asText, type ByteString } from '../base/roots.ts';
import { publish } from '../engine/artifact.ts';
import { Bypass, bypassIfCutShort } from '../engine/bypass.ts';
import { Session } from '../engine/session.ts';
import type { Messages, Reply } from '../engine/types.ts';
import type { Built } from '../engine/whole-result.ts';
import type { DriverReply } from './ask-driver.ts';
import { dryRun } from './dry-run.ts';
import { joinMessages } from './join.ts';
import type { CompilerCall } from './nodes.ts';

export interface Failure extends Built {
  /** What the wrappers and the driver print before any step. */
  preamble: Messages;
  /** Finds the driver's own warnings in what its dry run prints. */
  noticesIn(printed: string, temporary: string): string;
}

/** The driver's part of the preamble. */
async function driversNotices(session: Session, reply: DriverReply, failure: Failure): Promise<Messages> {
  if (failure.preamble.stderr === '') return { stdout: '', stderr: '' };
  const { run, temporary } = await dryRun(session, reply.command.argv, reply.env, reply.flags);
  return { stdout: '', stderr: asBytes(failure.noticesIn(asText(run.stderr), temporary)) };
}

async function runWrappers(session: Session, argv: string[], reply: DriverReply, failure: Failure): Promise<Reply> {
  const library = nativeProgram('replay');
  const folder = session.scratch.fresh();
  const preload = `${folder}/replay.so`;
  // The loader splits its list at these characters.
  if (!library || /[\s:]/.test(preload)) throw new Bypass('the compile failed');
  const messages = joinMessages([await driversNotices(session, reply, failure), failure]);
  fs.mkdirSync(folder);
  fs.symlinkSync(library, preload);
  fs.writeFileSync(`${folder}/command`, `${reply.command.argv.with(0, reply.command.executable).join('\0')}\0`);
  for (const stream of ['stdout', 'stderr'] as const)
    fs.writeFileSync(`${folder}/${stream}`, messages[stream], 'latin1');
  fs.writeFileSync(`${folder}/status`, Buffer.of(failure.status));
  const given = session.request.env;
  const env = { ...given, KILN_REPLAY: folder, LD_PRELOAD: `${given.LD_PRELOAD ?? ''} ${preload}`.trim() };
  const { status, stdout, stderr } = await session.run({ name: 'wrappers', argv, env, writes: [], mayFail: true });
  bypassIfCutShort({ status, stderr: stderr.replace(failure.stderr, '') as ByteString });
  const isRepeated = (stdout + stderr).includes(failure.stderr) && !stderr.includes(preload);
  // The wrappers have recovered, or have not come as far as the driver.
  if (status === 0 || !isRepeated) throw new Bypass('the compile failed');
  return { status, stdout, stderr };
}

/** Turns the failure of a step into that of the user's command. */
export async function reportFailure(
  { session, argv }: CompilerCall,
  reply: DriverReply,
  failure: Failure,
): Promise<Built> {
  const { status, outputs, cpuMs, reused } = failure;
  const { engine, request } = session;
  // The user's own command runs after a rewritten one has failed.
  if (reply.wrapperExecsDriver || request.isRewritten)
    return { ...joinMessages([failure.preamble, failure]), status, outputs, cpuMs, reused };
  // The wrappers find the files that the driver would have left, and wait for no step that it would not have reached.
  await publish(engine.store, outputs, request.umask);
  await session.close();
  const own = new Session(session.context);
  const ended = await runWrappers(own, argv, reply, failure).finally(() => own.close());
  return { ...ended, cpuMs, reused, outputs: [], inPlace: true };
}
