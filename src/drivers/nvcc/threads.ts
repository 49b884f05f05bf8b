// Under `--threads`, nvcc starts no command after one has failed, but those that are running go on and print their
// messages. Which those are depends on timing. Kiln reports the run in which all commands take equally long.
import { availableParallelism } from 'node:os';
import type { NvccCall } from '../nodes.ts';
import { includedBy } from './host.ts';
import type { NvccCommand, NvccPlan } from './plan.ts';

/** nvcc's status after any command has failed in a thread. */
export const FAILED_IN_THREAD = 255;
const THREADS = /(?<!\S)(?:-t|--threads)[ =]?(\d+)(?!\S)/g;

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
