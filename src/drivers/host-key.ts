// The key under which one C or C++ object, from gcc or clang, survives a comment, an unused `-D` or an unused
// declaration. docs/reuse.md has the argument. Whatever it does not cover is cached only whole.
import path from 'node:path';
import { digestOfRecord } from '../base/digest.ts';
import { statOf } from '../base/files.ts';
import type { Session } from '../engine/session.ts';
import type { StepKey, StepResult } from '../engine/step.ts';
import { keyedVariables } from '../inputs/environment.ts';
import { eachFact } from '../inputs/facts.ts';
import type { DriverReply } from './ask-driver.ts';
import { type Exposure, isHarmlessWarning } from './harmless-options.ts';
import { isClangFrontEnd, isGccFrontEnd, type Jobs } from './jobs.ts';
import { hidesPaths, joinedValuesOf, seesPositions, without } from './options.ts';
import { coveredBy, type Pass, type PassOptions, withoutDependencies, withoutDisplay } from './preprocess.ts';
import { macroOptions } from './text/sources.ts';

/** These record macros or the command line in the output, or choose C90, in which `//` is an extension. */
const NEEDS_EXACT_KEY =
  /^-(g(gdb)?3|dD|debug-info-macro|dwarf-debug-flags|ansi|std=((c|gnu)(89|90)|iso9899:199[04].*))$/;
const SHOWS_IN_MESSAGES = /^-f((no-)?(color-diagnostics|diagnostics-color)(=.*)?|message-length=.*)$/;
/** No listed option has a side output, or writes the output's name into the object. */
const NAMES_OUTPUTS = /^-(o|dump(base|dir|base-ext)|auxbase(-strip)?)$/;
/** Before this release, gcc names a static variable after the number of declarations before it. */
export const FIRST_GCC_TO_OMIT = 10;

function makesOneObject([first = [], second, ...more]: string[][]): boolean {
  if (isClangFrontEnd(first)) return !second && first.includes('-emit-obj') && /^c(\+\+)?$/.test(first.at(-2) ?? '');
  const assembles = second !== undefined && /(^|-)as$/.test(path.basename(second[0] ?? ''));
  return isGccFrontEnd(first) && !first.includes('-E') && assembles && more.length === 0;
}

/** How to preprocess the compile's source for its key. Undefined if it is to have none. */
export function hostPassOptions(
  { settings }: Session,
  reply: DriverReply,
  { jobs, release = 0 }: Jobs,
  exposure: Exposure,
): Partial<PassOptions> | undefined {
  const [job = []] = jobs;
  const listed = (arg: string): boolean => (arg.startsWith('-W') ? isHarmlessWarning(arg) : !NEEDS_EXACT_KEY.test(arg));
  const harmless =
    exposure !== 'unknown' && !hidesPaths(jobs.flat()) && job.every(listed) && !job.includes('-include-pch');
  if (!settings.token_keys || !reply.replayable || !makesOneObject(jobs) || !harmless) return undefined;
  const keepsLines = exposure === 'debug' || seesPositions(jobs.flat());
  const omitsUnused = settings.omit_unused && !keepsLines && (isClangFrontEnd(job) || release >= FIRST_GCC_TO_OMIT);
  return { code: true, keepsLines, omitsUnused };
}

/** Whether a precompiled header lies where the preprocessor looked. It passes over them, and the compiler does not. */
export const mayReadGccPch = ({ facts, resolver }: Session): boolean =>
  [...eachFact(facts)].some(
    ([kind, subject]) => (kind === 'file' || kind === 'kind') && statOf(`${resolver.locate(subject)}.gch`),
  );

/** Undefined if the preprocessed text shows something that is not known to be harmless. */
export function hostKey(
  session: Session,
  reply: DriverReply,
  jobs: string[][],
  { keepsLines: debug }: Partial<PassOptions>,
  pass: StepResult<Pass>,
): StepKey | undefined {
  const { tokens, code, positions, computesWithNames } = pass.notes;
  if (pass.uncacheableReason || tokens.unlisted || tokens.namesInPragmas) return undefined;
  const [job = []] = jobs;
  const { roots } = session.resolver;
  const sources = pass.notes.sources.map((name) => pass.facts.get(name));
  const common = without(withoutDisplay(withoutDependencies(jobs.flat())), SHOWS_IN_MESSAGES, NAMES_OUTPUTS);
  // The preprocessed text shows what these do.
  const keepsFolders = isGccFrontEnd(job) && mayReadGccPch(session);
  const options = keepsFolders ? without(common, /^-[DU]./, /^-[DU]$/) : without(common, /^-[DUI]./, /^-[DUI]$/);
  const byLine = debug || tokens.positional || computesWithNames;
  return {
    args: (debug ? options : without(options, /-compilation-dir=/)).map((arg) =>
      arg.startsWith(reply.temporary) ? '' : arg,
    ),
    content: [
      byLine ? [positions, session.conditionalInputs.folder] : tokens.digest,
      // clang's debug information holds each source's checksum.
      [code, debug && isClangFrontEnd(job) && sources, pass.notes.pathsInChecksums],
      // gcc's debug information records this option.
      debug && isGccFrontEnd(job) && job.filter((arg) => arg.startsWith('-fmessage-length')),
      [pass.stderr, roots.bytes.mask(reply.printed), keyedVariables(reply.env, roots, true)],
    ],
    // Messages quote the source, comments and all.
    positions: digestOfRecord([
      positions,
      sources,
      macroOptions(job),
      reply.printed,
      job.filter((arg) => SHOWS_IN_MESSAGES.test(arg)),
    ]),
    covered: coveredBy(pass),
    searchPath: joinedValuesOf(jobs.at(-1) ?? [], '-I'),
  };
}
