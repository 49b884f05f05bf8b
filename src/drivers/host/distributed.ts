// `kiln distcc g++`: on a miss, distcc or icecc compiles the file, perhaps on another machine.
//
// That run is not traced, and takes no core from the scheduler. So it is used only where Kiln's own preprocess shows
// all that the compile reads, which is where a C or C++ file has a token key and only listed assembler directives.
// Any other call is compiled here.
// As with ccache, the other machines are trusted to have the same compiler, so the key names the distributor.
import fs from 'node:fs';
import path from 'node:path';
import { statOf } from '../../base/files.ts';
import { findProgram } from '../../base/programs.ts';
import { bytesIn } from '../../base/roots.ts';
import { runProgram } from '../../base/run.ts';
import { stampOf } from '../../base/stamp.ts';
import { Bypass } from '../../engine/bypass.ts';
import { examine } from '../../engine/examine.ts';
import { NO_NESTED_CACHE } from '../../engine/local.ts';
import type { Session } from '../../engine/session.ts';
import type { Step, StepResult } from '../../engine/step.ts';
import { eachFact } from '../../inputs/facts.ts';
import { INPUT_CHANGED } from '../../inputs/observe.ts';

/** The distributor, if the command starts with one, and the compiler's own command. */
export function splitDistributor(argv: string[]): [distributor: string[], argv: string[]] {
  const named = /^(distcc|icecc)$/.test(path.basename(argv[0] ?? '')) && !(argv[1] ?? '-').startsWith('-');
  return named ? [argv.slice(0, 1), argv.slice(1)] : [[], argv];
}

export async function runDistributed(session: Session, distributor: string, step: Step): Promise<StepResult> {
  const { request, resolver, signal } = session;
  const { cwd, env } = request;
  const facts = new Map(session.facts);
  // The distributor runs the programs of the plan if it compiles here.
  for (const program of step.remoteInputs?.programs ?? []) {
    if (!program.includes('/')) resolver.note(facts, 'which', program);
    resolver.note(facts, 'file', resolver.mask(findProgram(program, env, cwd) ?? program));
  }
  const inputs = [...eachFact(facts)].flatMap(([kind, subject]) => (kind === 'file' ? resolver.locate(subject) : []));
  const stamps = (): string => inputs.map((file) => stampOf(statOf(file))).join();
  const [before, startedAt] = [stamps(), Date.now()];
  const wasCurrent = !resolver.firstChange([...eachFact(facts)], {});
  const exited = await runProgram([distributor, ...step.argv], { cwd, env: { ...env, ...NO_NESTED_CACHE }, signal });
  signal.throwIfAborted();
  if (exited.status !== 0) throw new Bypass('the compile failed', String(exited.printed('stderr')).slice(0, 300));
  // The server's umask is not the caller's.
  for (const file of step.writes ?? []) fs.chmodSync(file, 0o666 & ~request.umask);
  const ms = Date.now() - startedAt;
  session.observer.steps.other(step.name, startedAt, ms);
  const here = session.scratch.fresh();
  fs.mkdirSync(here);
  const [stdout, stderr] = [bytesIn(exited.printed('stdout')), bytesIn(exited.printed('stderr'))];
  const run = {
    status: 0,
    stdout,
    stderr,
    startedAt,
    ms,
    cpuMs: ms,
    peakBytes: 0,
    killed: false,
    accesses: [],
    programs: [],
    unknowns: [],
  };
  const result = examine(session, step, { here, run });
  const isSteady = wasCurrent && stamps() === before && !resolver.firstChange([...eachFact(facts)], {});
  return {
    ...result,
    facts: new Map([...facts, ...result.facts]),
    uncacheableReason: isSteady ? result.uncacheableReason : INPUT_CHANGED,
  };
}
