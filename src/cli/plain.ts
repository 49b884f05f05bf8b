// Runs the plain compiler on a command that Kiln has rewritten, and mends its dependency file. If that command fails,
// its messages are dropped and the user's own command runs, since the rewriting may be to blame.
// Usage: plain.js FALL_BACK COMPILER ARGS…
import { Writable } from 'node:stream';
import { statOf, under } from '../base/files.ts';
import { findProgram } from '../base/programs.ts';
import { runProgram } from '../base/run.ts';
import { namedDepfiles } from '../command/named-outputs.ts';
import { expandResponseFiles } from '../command/words.ts';
import type { FallBack } from '../compile/rewrite.ts';
import { restoreGivenNames } from '../engine/given-names.ts';
import { interruptibly } from './interrupt.ts';

const [fallBack = '', ...argv] = process.argv.slice(2);
const { own, folderName, renamings }: FallBack = JSON.parse(fallBack);
const cwd = process.cwd();
// The build's NODE_OPTIONS were moved aside so that they would not affect this Node.
const { KILN_DEFERRED_NODE_OPTIONS: NODE_OPTIONS, ...rest } = process.env;
const env = NODE_OPTIONS ? { ...rest, NODE_OPTIONS } : rest;
const depfiles = namedDepfiles(expandResponseFiles(argv.slice(1), cwd, true), env).map((file) => under(cwd, file));
const before = depfiles.map((file) => statOf(file)?.ctimeMs);
const unseen = new Writable({ write: (_chunk, _encoding, done) => done() });

await interruptibly(async (signal) => {
  const ran = await runProgram(argv, {
    ...{ cwd, env: { ...env, PWD: folderName }, signal },
    foreground: { streams: { stdout: unseen, stderr: unseen }, stdio: ['inherit', 'pipe', 'pipe'] },
  });
  signal.throwIfAborted();
  if (ran.status !== 0 || ran.truncated) {
    const [name = '', ...args] = own;
    const foreground = { streams: process, stdio: 'inherit' } as const;
    const plain = await runProgram([findProgram(name, env, cwd) ?? name, ...args], { cwd, env, signal, foreground });
    if (plain.error) console.error(`kiln: cannot run ${name}: ${plain.error.code}`);
    process.exitCode = plain.status;
    return;
  }
  for (const stream of ['stdout', 'stderr'] as const) process[stream].write(ran.printed(stream));
  for (const [at, file] of depfiles.entries()) {
    const now = statOf(file);
    if (renamings && now?.isFile() && now.ctimeMs !== before[at]) restoreGivenNames(file, renamings);
  }
});
