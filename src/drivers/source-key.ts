// The key of a step in which gcc or clang compiles a source that its preprocessor has just read.
import { digestOfRecord } from '../base/digest.ts';
import { joinedValuesOf } from '../command/options.ts';
import { macroOptions } from '../cxx/sources.ts';
import type { StepResult } from '../engine/step.ts';
import { eachFact, type Facts } from '../inputs/facts.ts';
import type { JobPreprocess, SourceStep } from './nodes.ts';
import { runNode } from './nodes.ts';
import { type Preprocessed, preprocessJob } from './preprocess.ts';

export const preprocessForKey = (kind: 'host' | 'HIP', node: JobPreprocess): Promise<Preprocessed> =>
  runNode(`${kind} preprocess` as const, node, ({ call, job, env, options }) =>
    preprocessJob(call.session, job, env, options),
  );

export const contentsOfSources = ({ notes, facts }: Preprocessed): unknown[] =>
  notes.sources.map((name) => facts.get(name));

/** The facts that the key reflects: the sources, and where they were and were not found. */
function coveredBy({ facts, notes }: Preprocessed): Facts {
  const sources = new Set(notes.sources);
  const covered: Facts = new Map();
  for (const [kind, subject, value] of eachFact(facts)) {
    const name = `${kind}:${subject}`;
    if (/^(kind|link|canonical|copies)$/.test(kind) || sources.has(name)) covered.set(name, value);
  }
  return covered;
}

export function runOnSources<Notes>({
  call,
  job,
  preprocessed,
  step,
  key,
}: SourceStep<Notes>): Promise<StepResult<Notes>> {
  const { code, others, ofMessages, assembler = job, ...rest } = key;
  const { tokens, positions, pathsInChecksums } = preprocessed.notes;
  const sources = contentsOfSources(preprocessed);
  return call.session.run({
    ...step,
    key: {
      ...rest,
      content: [code ?? [tokens.digest, sources], preprocessed.stderr, pathsInChecksums, others],
      // Messages quote the source, comments and all, and debug information holds its checksum.
      positions: digestOfRecord([positions, sources, macroOptions(job), ofMessages]),
      covered: coveredBy(preprocessed),
      searchPath: joinedValuesOf(assembler, '-I'),
    },
  });
}
