// Builds again whenever an input changes. It polls, which also works on network and container mounts.
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { glob } from 'tinyglobby';
import { attempt, InputError } from '../base/errors.ts';
import { statOf } from '../base/files.ts';
import type { BuildOptions, BuildResult } from './api.ts';
import { buildProject } from './build.ts';
import { findManifest } from './manifest.ts';
import { PARTS } from './model.ts';
import { openProject, type Project } from './project.ts';
import { expandTargets } from './variants.ts';

const PAUSE_MS = 250;
const INPUTS = '**/{*.{cu,cuh,hip,cl,c,cc,cpp,cxx,c++,C,h,hh,hpp,hxx,inc,inl,cmake},CMakeLists.txt}';

function patternsOf({ loaded }: Project): string[] {
  // The build reports a mistake in the targets.
  const variants = attempt(() => expandTargets(loaded.targets, loaded.root)) ?? [];
  return variants.flatMap(({ target }) => [
    ...[...(target.sources ?? []), ...(target.embed ?? [])].filter((pattern) => !pattern.startsWith('!')),
    ...[...(target.include_dirs ?? []), target.project ?? '.'].map((folder) => path.join(folder, INPUTS)),
  ]);
}

function stateOf(files: string[]): string {
  return files.map((file) => `${file} ${statOf(file)?.ctimeMs}`).join('\n');
}

/** The state of the files that are likely inputs. A failed step leaves no record of its real ones. */
async function snapshot(manifest: string, project: Project | undefined): Promise<string> {
  const ignore = ['**/node_modules', `**/${PARTS}`];
  const options = { cwd: project?.loaded.root, absolute: true, expandDirectories: false, ignore };
  const files = project ? await glob([...new Set(patternsOf(project))], options) : [];
  return stateOf([manifest, ...files.sort()]);
}

/** The outputs that the cache vouches for. One drops out when any file that its steps read has changed. */
async function upToDate(project: Project | undefined): Promise<string[]> {
  const result = project?.cache ? await buildProject(project, { dryRun: true }).catch(() => undefined) : undefined;
  return (result?.outputs ?? []).filter(({ state }) => state === 'unchanged').map((output) => output.path);
}

/** Runs until `options.signal` aborts, and then rejects. */
export async function watch(
  options: BuildOptions & { manifest?: string },
  report: (outcome: BuildResult | InputError) => void,
): Promise<never> {
  const manifest = path.resolve(options.manifest ?? findManifest(process.cwd()));
  const reportInput = (error: unknown): undefined => {
    if (!(error instanceof InputError)) throw error;
    report(error);
  };
  for (;;) {
    const read = stateOf([manifest]);
    const project = await openProject(options).catch(reportInput);
    // Taken first, so that an edit during the build starts another.
    const before = await snapshot(manifest, project);
    const result = project && (await buildProject(project, options).catch(reportInput));
    const vouchedFor = await upToDate(project);
    const blamed = result?.failures.flatMap(({ errors }) => errors.map(({ file }) => file)) ?? [];
    const blamedBefore = stateOf(blamed);
    if (result) report(result);
    for (let changed = !before.startsWith(read), pause = PAUSE_MS; !changed; ) {
      await sleep(pause, undefined, { signal: options.signal });
      const start = performance.now();
      const still = new Set(await upToDate(project));
      changed = vouchedFor.some((file) => !still.has(file)) || stateOf(blamed) !== blamedBefore;
      changed ||= (await snapshot(manifest, project)) !== before;
      // Looking takes at most a tenth of the time, however large the project.
      pause = Math.max(PAUSE_MS, 9 * (performance.now() - start));
    }
  }
}
