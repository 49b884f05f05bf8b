// What a command's options let its output see besides tokens, by the lists of option-lists.ts.
import { DEBUG, HOST, NVCC, WARNING } from './option-lists.ts';
import { hidesPaths, seesPositions } from './options.ts';

/** What a list of options lets the output see besides tokens. Each field names an option that does so, as a reason. */
export interface Exposure {
  /** The output holds line numbers and paths, as text that a search finds unless its section is compressed. */
  debug?: string;
  /** The output may hold anything, in any encoding. */
  unknown?: string;
}

const unlisted = (option: string): Exposure => ({ unknown: `the option ${option} is not known to be harmless` });
const ofDebug = (option: string): Exposure => ({ debug: `${option} writes line numbers into the output` });

/** Why the output may depend on more than tokens, if it may. */
export const seesMoreThanTokens = ({ unknown, debug }: Exposure): string | undefined => unknown ?? debug;

/** The last releases whose default standards are among those. */
const LAST_CHECKED = { gcc: 16, clang: 23 };

/** The next word is for another tool: one that reads no source, or one whose own command is checked in the plan. */
const PASSES_ON =
  /^(-X(linker|offload-linker\S*|compiler|ptxas|fatbin|nvlink|archive|cuda-(ptxas|fatbinary))|--(compiler|ptxas|fatbin|nvlink|linker|archive)-options|-mllvm|-target)$/;

/** `args` are a driver's own, with response files expanded. */
export function exposureOf(args: readonly string[], driver: 'nvcc' | 'host' = 'host'): Exposure {
  let exposure: Exposure = {};
  for (let at = 0; at < args.length; at++) {
    const arg = args[at] ?? '';
    if (PASSES_ON.test(arg)) at += 1;
    else if (DEBUG.test(arg)) exposure = ofDebug(arg);
    else if (/^[-@]/.test(arg) && !HOST.test(arg) && !(driver === 'nvcc' && NVCC.test(arg))) return unlisted(arg);
  }
  return exposure;
}

/** For a call of clang that has passes for the host and for the device, each of which may get options of its own. */
export interface SidedExposure extends Exposure {
  sides?: Record<'host' | 'device', Exposure>;
}

/** A plan shows a standard that a specs file sets. `release` is the compiler's major version, if that is known. */
export function exposureOfStandard(job: readonly string[], family: 'gcc' | 'clang', release = 0): Exposure {
  const named = job.filter((arg) => arg.startsWith('-std='));
  const isUnchecked = named.length === 0 && release > LAST_CHECKED[family];
  return isUnchecked ? { unknown: `the default standard of ${family} ${release} was not checked` } : exposureOf(named);
}

/** For a command of a plan, which shows a driver's own defaults too. */
export function exposureOfJob(job: readonly string[]): Exposure {
  if (!seesPositions(job)) return {};
  const hiding = job.find((arg) => hidesPaths([arg]));
  return hiding ? unlisted(hiding) : ofDebug(job.find((arg) => seesPositions([arg])) ?? '');
}

/** The first reason of each kind stays. */
export const widest = (exposures: readonly Exposure[]): Exposure => Object.assign({}, ...exposures.toReversed());

/** Whether a `-W` option leaves gcc's and clang's messages the same when comments and blank lines come and go. */
export function isHarmlessWarning(option: string): boolean {
  return /^-W(no-.*|error|)$/.test(option) || WARNING.test(option.replace(/^-W(error=)?/, ''));
}

/** Why a job's messages may depend on comments or blank lines, if they may. */
export function unlistedWarningIn(job: readonly string[]): string | undefined {
  const option = job.find((arg) => /^-W(?![alp],)/.test(arg) && !isHarmlessWarning(arg));
  return option && unlisted(option).unknown;
}
