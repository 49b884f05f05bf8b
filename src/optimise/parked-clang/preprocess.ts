// Runs a pass's preprocessor as the child of one that is parked after the leading includes. `clang -E` builds a file's line table as it
// enters it, which touches every page. So the rest of the source is a file of its own, which the stand-in includes last.

import fs from 'node:fs';
import { LRUCache } from 'lru-cache';
import { digestOfRecord } from '../../base/digest.ts';
import { fileHolds, under } from '../../base/files.ts';
import { memoized } from '../../base/memoize.ts';
import { asBytes, type ByteString } from '../../base/roots.ts';
import { valuesOf, without } from '../../command/options.ts';
import { type Marker, markerAt } from '../../cxx/markers.ts';
import { DEPFILE, type Preprocessed, type PreprocessSummary, TEXT } from '../../drivers/preprocess.ts';
import { Withdrawn } from '../../engine/bypass.ts';
import type { Session } from '../../engine/session.ts';
import type { Shortcut, Step } from '../../engine/step.ts';
import { contentIn } from '../../inputs/facts.ts';
import { HERE } from '../../inputs/trace.ts';
import { allowsStandIn } from './conditions.ts';
import { formatDepfile, parseDepfile } from './depfile.ts';
import { chooseIncludes } from './sharing.ts';
import { beside, headOf, NAME_PLACEHOLDER, type Source, withRest } from './source.ts';

const REST = `${NAME_PLACEHOLDER}-rest`;
const TARGET = 'target';
/** It is one higher in the rest than it is for the front end. */
const LEVEL_MACRO = '__INCLUDE_LEVEL__';

/**
 * The text with the line markers that the source would have given. Undefined if it names the stand-in anywhere else,
 * or if the rest has become a system header, which a main file cannot.
 */
export function withOwnMarkers(text: Buffer, { includes }: Source): Buffer | undefined {
  const markerAround = (at: number): Marker | undefined => {
    const start = text.lastIndexOf('\n', at) + 1;
    const marker = markerAt(text.toString('latin1', start, text.indexOf('\n', at)), 0);
    return marker && { ...marker, start, end: start + marker.end };
  };
  const entry = `${REST}" 1\n`;
  const entered = text.lastIndexOf(entry);
  const own = entered < 0 ? undefined : markerAround(entered + entry.length);
  if (!own?.file || own.line !== 1 || own.flags || text.includes(`"${own.file}" 3`, entered, 'latin1'))
    return undefined;
  const kept: Buffer[] = [];
  let from = 0;
  let isInRest = false;
  for (let at = text.indexOf(NAME_PLACEHOLDER); at >= 0; at = text.indexOf(NAME_PLACEHOLDER, from)) {
    const marker = markerAround(at);
    if (!marker?.file || !/^( [12])?$/.test(marker.flags)) return undefined;
    isInRest ||= marker.file.endsWith(REST);
    // Line N of the stand-in follows its include N - 1.
    const line = (includes[marker.line - 2]?.line ?? 0) + 1;
    const rewritten = isInRest ? '' : `# ${line} "${own.file}"${marker.flags}\n`;
    kept.push(text.subarray(from, marker.start), Buffer.from(rewritten, 'latin1'));
    from = marker.end + 1;
  }
  return Buffer.concat([...kept, text.subarray(from)]);
}

/** Rewrites the stand-in's dependency file as the source's. False if it is not as expected. */
function mendDepfile(file: string, job: readonly string[], { path }: Source): boolean {
  const rule = parseDepfile(fs.readFileSync(file, 'latin1'), TARGET);
  if (!rule?.files[0]?.endsWith(NAME_PLACEHOLDER)) return false;
  const headers = rule.files.slice(1).filter((name) => !name.endsWith(REST));
  const files = [...new Set([asBytes(path.replace(/^(\.\/)+/, '')), ...headers])];
  fs.writeFileSync(file, formatDepfile({ ...rule, targets: valuesOf(job, '-MT').map(asBytes), files }), 'latin1');
  return true;
}

/** By the digest of a file's content. */
const usesLevel = new LRUCache<string, boolean>({ max: 1 << 14 });

function anyUsesLevel({ resolver }: Session, { notes, facts }: Preprocessed): boolean {
  return notes.sources.some((file) =>
    memoized(usesLevel, contentIn(facts, file) ?? '', () => fileHolds(resolver.locate(file), [LEVEL_MACRO])),
  );
}

/** A project's own headers are edited too often to be worth their small share, unless they are all there is. */
function stableIncludes({ includes }: Source): number {
  return includes.findLastIndex(({ name }) => name[0] === '<') + 1 || includes.length;
}

export function resumedPreprocess(session: Session, source: Source): Shortcut<PreprocessSummary> {
  return async (step, execute) => {
    const job = step.argv;
    if (job.some((arg) => arg === '-MV' || arg.includes(LEVEL_MACRO))) return undefined;
    const [main, rest] = [beside(source, NAME_PLACEHOLDER), beside(source, REST)];
    const options = [
      ...without(job, undefined, /^-(main-file-name|MT)$/).map((arg) => (arg === source.path ? main : arg)),
      ...['-fno-temp-file', ...(job.includes('-MT') ? ['-MT', TARGET] : [])],
    ];
    const prefixes = Array.from({ length: stableIncludes(source) + 1 }, (_, count) => headOf(source, count));
    const { count, wasSeenBefore } = chooseIncludes(options, source.path, prefixes);
    const head = `${headOf(source, count)}#include "${REST}"\n` as ByteString;
    const tail = withRest('', source, count);
    const text = `rest-${tail.length}`;
    const argv = [...options, '-remap-file', `${main};${HERE}/main`, '-remap-file', `${rest};${HERE}/${text}`];
    const slot = digestOfRecord([argv, head]);
    const resumed: Step<PreprocessSummary | undefined> = {
      ...{ ...step, argv, mayFail: true, alsoRead: [source.access] },
      inputs: { main: session.artifactFrom(head), [text]: session.artifactFrom(tail) },
      parking: {
        ...{ library: 'park-clang', readsAtOffsets: true, substitutions: [], output: TEXT, isRequired: true },
        ...{ text, places: () => [0], wasSeenBefore, source: under(session.request.cwd, source.path), slot },
      },
      inspectOutputs(file, run, facts) {
        const own = run.stdout + run.stderr === '' && withOwnMarkers(file(TEXT).bytes(), source);
        if (!own || (step.outputs?.length && !mendDepfile(`${file('').path}/${DEPFILE}`, job, source)))
          return { notes: undefined };
        file(TEXT).replace(own);
        // `__TIME__` in a header was expanded when the parent started.
        const startedAt = run.resumed?.startedAt ?? run.startedAt;
        return step.inspectOutputs?.(file, { ...run, startedAt }, facts) ?? { notes: undefined };
      },
    };
    const result = await execute(resumed).catch((error) =>
      error instanceof Withdrawn ? undefined : Promise.reject(error),
    );
    if (!result?.notes || result.uncacheableReason) return undefined;
    const pass = { ...result, notes: result.notes };
    return allowsStandIn(session, job, source, pass) && !anyUsesLevel(session, pass) ? pass : undefined;
  };
}
