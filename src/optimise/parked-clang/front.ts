// Runs a pass's front end on a stand-in for its source: as the child of a parked clang if there is one, and else
// in the same form, so that the output is the same either way.
import { createHash } from 'node:crypto';
import path from 'node:path';
import { digestOfRecord } from '../../base/digest.ts';
import { under } from '../../base/files.ts';
import { escapeRegExp } from '../../base/patterns.ts';
import { asBytes, type ByteString } from '../../base/roots.ts';
import { bitcodePatterns } from '../../binary/bitcode.ts';
import { without } from '../../command/options.ts';
import { hasEmptyBody } from '../../cxx/empty-bodies.ts';
import { Refused } from '../../drivers/nodes.ts';
import type { Preprocessed } from '../../drivers/preprocess.ts';
import { StepFailed } from '../../engine/bypass.ts';
import type { Session } from '../../engine/session.ts';
import type { Parking, Shortcut, Step } from '../../engine/step.ts';
import type { StepFile } from '../../engine/step-file.ts';
import { withoutProcSelf } from '../../inputs/exempt.ts';
import { HERE } from '../../inputs/trace.ts';
import { allowsStandIn } from './conditions.ts';
import { chooseIncludes } from './sharing.ts';
import {
  alignedHeadOf,
  beside,
  headOf,
  NAME_PLACEHOLDER,
  paddedName,
  type Source,
  UNIT_PLACEHOLDER,
  withRest,
} from './source.ts';

/** Fewer includes are taken if they hold this share of the text: they are less often edited, and more widely shared. */
const LEAST_SHARE = 0.9;
const NAME_START = NAME_PLACEHOLDER.slice(0, 16);
/** As plain text, in bitcode, and in a string of PTX. */
const PLACEHOLDER_IN_OUTPUT = [...bitcodePatterns(NAME_START), Buffer.from(NAME_START).join(', ')];
/** `#pragma GCC dependency` compares the time of the source, which a stand-in lacks. */
const DEPENDENCY_WARNING = 'current file is older than';

/** The messages as they would be for the source. Undefined if they name the stand-in other than as an includer. */
export function withOwnIncluder(messages: ByteString, source: Source): ByteString | undefined {
  const names = [NAME_PLACEHOLDER, paddedName(source)].map(asBytes);
  const paths = names.map((name) => escapeRegExp(asBytes(beside(source, '')) + name));
  const own = messages.replace(
    new RegExp(`(?<=In file included from )(?:${paths.join('|')}):(\\d+)(?=:\n)`, 'g'),
    (_, line) => `${asBytes(source.path)}:${source.includes[Number(line) - 2]?.line}`,
  );
  return [...names, DEPENDENCY_WARNING].some((name) => own.includes(name)) ? undefined : (own as ByteString);
}

/** clang hashes the unit id once, when it first needs it. That must not have been before the real one was in place. */
function hasOwnNames(output: StepFile, unit: string | undefined): boolean {
  if (output.holds(PLACEHOLDER_IN_OUTPUT)) return false;
  if (!unit || !output.holds(['__hip_cuid_'])) return true;
  return output.holds([`__hip_cuid_${createHash('md5').update(unit).digest().readBigUInt64LE().toString(16)}`]);
}

/** Refuses if the preprocessor saw another version of the source, or headers that a stand-in would change. */
export function frontOnStandIn<Notes>(
  session: Session,
  source: Source,
  pass: Preprocessed,
  planned: readonly string[],
): Shortcut<Notes> | Refused {
  const { includes } = source;
  const { leading } = pass.notes;
  const headersNameSource = (leading?.firstLineAfterName ?? 0) <= (includes.at(-1)?.line ?? 0) + 1;
  if (headersNameSource) return new Refused("a leading header uses the source's name");
  if (!leading || !allowsStandIn(session, planned, source, pass))
    return new Refused(
      'the source has changed or includes itself, or an older clang reaches its folder by another name',
    );
  // The source's own macros may be expanded in a header.
  if (leading.hasEmptyBody || hasEmptyBody(source.text)) return new Refused('a statement has a lone `;` for its body');
  // What has been read after 0, 1, 2, … includes.
  const stages = [0, ...includes.map(({ line }) => line)].map((line) =>
    leading.stages.findLast((one) => one.line <= line + 1),
  );
  return async (step, execute) => {
    const job = without(step.argv, undefined, /^-main-file-name$/);
    const id = job.findLast((arg) => arg.startsWith('-cuid='))?.slice('-cuid='.length) ?? '';
    // Relocatable code needs the id while it parses, for the names of static variables and kernels.
    const unit = asBytes(id).length === UNIT_PLACEHOLDER.length && !job.includes('-fgpu-rdc') ? id : undefined;
    const whole = withRest(alignedHeadOf(source, includes.length), source, includes.length);
    const text = `source-${whole.length}`;
    const command = (name: string, unitId: string): string[] => [
      ...job.map((arg) =>
        arg === source.path ? beside(source, name) : unit && arg === `-cuid=${unit}` ? `-cuid=${unitId}` : arg,
      ),
      ...['-fno-temp-file', '-remap-file', `${beside(source, name)};${HERE}/${text}`],
    ];
    const argv = command(NAME_PLACEHOLDER, UNIT_PLACEHOLDER);
    const prefixes = stages.map((stage, count) => headOf(source, count) + stage?.digest);
    const { count: most, wasSeenBefore } = chooseIncludes(argv, source.path, prefixes);
    const count = stages.findIndex((stage) => (stage?.size ?? 0) >= LEAST_SHARE * (stages[most]?.size ?? 0));
    const head = alignedHeadOf(source, count);
    const substitutions: Parking['substitutions'] = [[NAME_PLACEHOLDER, paddedName(source)]];
    if (unit) substitutions.push([UNIT_PLACEHOLDER, unit]);
    const [output = ''] = step.outputs ?? [];
    const file = under(session.request.cwd, source.path);
    const resolve = (name: string): string => path.resolve(session.request.cwd, withoutProcSelf(name));
    let isUsable = true;
    const onStandIn: Step<Notes> = {
      ...{ ...step, argv: command(paddedName(source), id), ignores: [file] },
      inputs: { ...step.inputs, [text]: session.artifactFrom(whole) },
      parking: {
        ...{ library: 'park-clang', readsAtOffsets: true, template: argv, substitutions, output },
        ...{ text, places: () => [head.length], wasSeenBefore, source: file, slot: digestOfRecord([argv, head]) },
      },
      inspectOutputs(file, run, facts) {
        // The assembler may read the source as data, which this run ignores.
        const readsSource = run.accesses.some((one) => one.kind === 'r' && resolve(one.path) === resolve(source.path));
        isUsable = hasOwnNames(file(output), unit) && !(readsSource && job.includes('-emit-obj'));
        return step.inspectOutputs?.(file, run, facts) ?? { notes: undefined as Notes };
      },
    };
    const result = await execute({ ...onStandIn, mayFail: true });
    const stderr = withOwnIncluder(result.stderr, source);
    const resolvesPaths = stderr !== '' && job.includes('-fdiagnostics-absolute-paths');
    if (!isUsable || stderr === undefined || resolvesPaths) return undefined;
    if (result.status !== 0) throw new StepFailed(step, { ...result, stderr });
    if (result.reused) session.engine.counters.add('header snapshots used');
    return { ...result, stderr };
  };
}
