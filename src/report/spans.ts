// Which calls belong together as one build.
import path from 'node:path';
import { groupBy } from '../base/collections.ts';
import { isInside } from '../base/files.ts';
import type { RecordedCall } from '../record/format.ts';
import { driversOf } from './driver-scripts.ts';

/** Calls with no build tool above them are one build while they follow each other this closely. */
const GAP_MS = 3000;

export const endOf = ({ at, ms }: RecordedCall): number => at + ms;

/** One run of a build tool, or one call that no build tool made. */
type Command = [RecordedCall, ...RecordedCall[]];

const isToolRun = ([{ origin }]: Command): boolean => origin.tool !== undefined;
const isLink = ([{ origin, causes, notStored }]: Command): boolean =>
  !origin.tool && (notStored === 'links' || causes.some(({ subject }) => subject === 'links'));
const productsOf = (command: Command): string[] => command.flatMap(({ outputs, source }) => outputs[0] ?? source ?? []);

class Build {
  readonly commands: Command[] = [];
  readonly products = new Set<string>();
  end = 0;

  constructor(commands: Command[]) {
    for (const command of commands) this.add(command);
  }

  add(command: Command): void {
    this.commands.push(command);
    for (const product of productsOf(command)) this.products.add(product);
    for (const call of command) this.end = Math.max(this.end, endOf(call));
  }

  /** A build makes each file once. */
  hasMadeAny(products: Iterable<string>): boolean {
    return [...products].some((product) => this.products.has(product));
  }
}

/** A driver script starts a new build when it makes a file again. */
function buildsOfDriver(commands: Command[]): Build[] {
  const builds: Build[] = [];
  let build = new Build([]);
  for (const command of commands) {
    if (build.hasMadeAny(productsOf(command))) {
      // A link by the script starts the new build earlier: at the build tools that ran since the script's last direct
      // call, which made the link's inputs.
      const lastOwn = isLink(command) ? build.commands.findLastIndex((one) => !isToolRun(one)) : -1;
      const kept = lastOwn < 0 ? build.commands.length : lastOwn + 1;
      builds.push(new Build(build.commands.slice(0, kept)));
      build = new Build(build.commands.slice(kept));
    }
    build.add(command);
  }
  return [...builds, build];
}

/**
 * The longest run at the end of `builds` in which each ran under the same script as `link` and made one of its inputs.
 */
function buildsLinkedBy(link: Command, builds: readonly Build[]): Build[] {
  const [{ command = '', cwd, origin }] = link;
  const inputs = command.split(' ').map((word) => path.resolve(cwd, word));
  const sameScript = ([call]: Command): boolean =>
    (call.origin.ancestors ?? []).some((id) => origin.ancestors?.includes(id));
  const made = new Set(productsOf(link));
  const linked: Build[] = [];
  for (let at = builds.length - 1; at >= 0; at--) {
    const build = builds[at] as Build;
    if (!build.hasMadeAny(inputs) || build.hasMadeAny(made) || !build.commands.every(sameScript)) break;
    for (const product of build.products) made.add(product);
    linked.unshift(build);
  }
  return linked.some(({ commands }) => commands.some(isToolRun)) ? linked : [];
}

function buildsWithoutDriver(commands: Command[]): Build[] {
  const builds: Build[] = [];
  const ofSession = new Map<string, Build>();
  for (const command of commands) {
    const [{ origin, at }] = command;
    const linked = isLink(command) ? buildsLinkedBy(command, builds) : [];
    const session = `${origin.id} ${origin.run}`;
    const open = ofSession.get(session);
    if (linked.length > 0) {
      builds.splice(-linked.length, linked.length, new Build([...linked.flatMap((one) => one.commands), command]));
      ofSession.clear();
    } else if (open && at - open.end <= GAP_MS && !open.hasMadeAny(productsOf(command))) open.add(command);
    else {
      const build = new Build([command]);
      builds.push(build);
      ofSession.set(session, build);
    }
  }
  return builds;
}

/** `calls` are in order of their start, and so are each build's. The builds are in order of their end. */
export function buildsIn(calls: readonly RecordedCall[]): RecordedCall[][] {
  const driverOf = driversOf(calls);
  const all = groupBy(calls, (call) => (call.origin.tool ? call.origin.id : call)).values();
  return [...groupBy(all, ([first]) => driverOf(first))]
    .flatMap(([driver, commands]) => (driver ? buildsOfDriver(commands) : buildsWithoutDriver(commands)))
    .sort((a, b) => a.end - b.end)
    .map(({ commands }) => commands.flat().sort((a, b) => a.at - b.at));
}

/** The latest call that made or compiled a file, matched by full path or else by path suffix. */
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
