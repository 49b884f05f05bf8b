// Which calls belong together as one build.
import path from 'node:path';
import { isInside } from '../base/files.ts';
import type { RecordedCall } from '../engine/record/format.ts';

/** Calls with no build tool above them are one build while they follow each other this closely. */
const GAP_MS = 3000;

export const endOf = ({ at, ms }: RecordedCall): number => at + ms;

interface Run {
  calls: RecordedCall[];
  end: number;
  outputs: Set<string>;
}

/** `calls` are in order of their start. The builds are in order of their end. */
export function buildsIn(calls: readonly RecordedCall[]): RecordedCall[][] {
  const runs: Run[] = [];
  const open = new Map<string, Run>();
  for (const call of calls) {
    const [output = call.source] = call.outputs;
    let run = open.get(call.origin.id);
    const moved = run && (call.at - run.end > GAP_MS || (output !== undefined && run.outputs.has(output)));
    if (!run || (moved && !call.origin.tool)) {
      run = { calls: [], end: 0, outputs: new Set() };
      runs.push(run);
      open.set(call.origin.id, run);
    }
    run.calls.push(call);
    run.end = Math.max(run.end, endOf(call));
    if (output !== undefined) run.outputs.add(output);
  }
  return runs.sort((a, b) => a.end - b.end).map((run) => run.calls);
}

/** The latest call that made or compiled a file. Failing its path, the end of a path will do. */
export function callFor(calls: readonly RecordedCall[], name: string, cwd: string): RecordedCall | undefined {
  const file = path.resolve(cwd, name);
  const ending = `/${path.normalize(name)}`;
  const tests = [
    ({ outputs, source }: RecordedCall): boolean => source === file || outputs.includes(file),
    ({ outputs, source = '' }: RecordedCall): boolean => [source, ...outputs].some((one) => one.endsWith(ending)),
  ];
  return tests.map((test) => calls.findLast(test)).find(Boolean);
}

/** The deepest folder that holds the work of all the calls. */
export function rootOf(calls: readonly RecordedCall[]): string {
  let root = calls[0]?.cwd ?? '/';
  for (const { cwd, source } of calls) {
    for (const folder of [cwd, path.dirname(source ?? `${cwd}/.`)]) {
      while (!isInside(root, folder) && root !== path.dirname(root)) root = path.dirname(root);
    }
  }
  return root;
}
