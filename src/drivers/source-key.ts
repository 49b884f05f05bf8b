// The key of a step in which gcc or clang compiles a source that its preprocessor has just read.
import { digestOfRecord } from '../base/digest.ts';
import { joinedValuesOf } from '../command/options.ts';
import { macroOptions } from '../cxx/sources.ts';
import type { StepResult } from '../engine/step.ts';
import { contentIn, type Facts, factsWhere } from '../inputs/facts.ts';
import { mappedHeaders } from '../inputs/prefix-maps.ts';
import type { JobPreprocess, SourceStep } from './nodes.ts';
import { runNode } from './nodes.ts';
import { type Preprocessed, preprocessJob } from './preprocess.ts';

export const preprocessForKey = (kind: 'host' | 'HIP', node: JobPreprocess): Promise<Preprocessed> =>
  runNode(`${kind} preprocess` as const, node, ({ call, job, env, options }) =>
    preprocessJob(call.session, job, env, options),
  );

export const contentsOfSources = ({ notes, facts }: Preprocessed): unknown[] =>
  notes.sources.map((file) => contentIn(facts, file));

/** The facts that the key reflects: the sources, and where they were and were not found. */
function coveredBy({ facts, notes }: Preprocessed): Facts {
  const sources = new Set(notes.sources);
  return factsWhere(facts, (kind, subject) =>
    kind === 'file' ? sources.has(subject) : /^(kind|link|canonical|copies)$/.test(kind),
  );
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
  const mapped = mappedHeaders(job, call.session.resolver.roots, preprocessed.notes.sources);
  return call.session.run({
    ...step,
    key: {
      ...rest,
      content: [code ?? [tokens.digest, sources], preprocessed.stderr, pathsInChecksums, others, ...mapped],
      // Messages quote the source, comments and all, and debug information holds its checksum.
      positions: digestOfRecord([positions, sources, macroOptions(job), ofMessages]),
      covered: coveredBy(preprocessed),
      searchPath: joinedValuesOf(assembler, '-I'),
    },
  });
}
