// Under `--threads`, nvcc starts no command after one has failed, but those that are running go on and print their
// messages. Which those are depends on timing. Kiln reports the run in which all commands take equally long.
// So an error that a later command would meet is left out, though nvcc prints it if the failing command is slow.
import { availableParallelism } from 'node:os';
import type { NvccCall } from '../nodes.ts';
import { includedBy } from './host.ts';
import type { NvccCommand, NvccPlan } from './plan.ts';

/** nvcc's status after any command has failed in a thread. */
export const FAILED_IN_THREAD = 255;
const THREADS = /(?<!\S)(?:-t|--threads)[ =]?(\d+)(?!\S)/g;
/** The CUDA versions whose `missingTextMessage` was compared with nvcc's. */
const KNOWN_MESSAGE = ['12.9', '13.0', '13.2', '13.3'];

/** nvcc goes on to write the dependency file after such a command has failed, and then ends with status 1. */
export const feedsDepfile = ({ commands, depfileAfter, isThreaded }: NvccPlan, command: NvccCommand): boolean =>
  isThreaded && commands.indexOf(command) < depfileAfter;

/** gcc and clang remove the text of a failed preprocessor, but a wrapper may leave one. */
export const knowsMissingText = ({ toolkit, hostRuns }: NvccCall, command: NvccCommand): boolean =>
  KNOWN_MESSAGE.includes(toolkit) && command.role === 'preprocess' && !hostRuns.has(command);

/** nvcc reads the texts in the plan's order, and stops at the first that is missing. It leaves out its own name. */
export const missingTextMessage = (text: string): string => `fatal   : Could not open input file ${text}\n`;

/** The commands that run side by side, in turn. */
export function roundsOf(call: NvccCall, { depfileAfter }: NvccPlan, options: readonly string[]): NvccCommand[][] {
  const { commands, graph } = call;
  const threads = Number([...options.join(' ').matchAll(THREADS)].at(-1)?.[1]) || availableParallelism();
  const needs = (command: NvccCommand): (NvccCommand | undefined)[] => [
    ...[...(command.role === 'host' ? includedBy(call, command) : command.reads).keys()].map((file) =>
      graph.makerOf(file),
    ),
    // nvcc writes the dependency file between two batches of commands.
    ...(commands.indexOf(command) < depfileAfter ? [] : commands.slice(0, depfileAfter)),
  ];
  const rounds: NvccCommand[][] = [];
  for (let left = commands; left.length > 0; ) {
    const ready = left.filter((command) => !needs(command).some((one) => one && left.includes(one)));
    const round = (ready.length > 0 ? ready : left).slice(0, threads);
    rounds.push(round);
    left = left.filter((command) => !round.includes(command));
  }
  return rounds;
}
