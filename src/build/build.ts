// A build from start to finish: plan, ask what is out of date, and produce that.
import { stopperAfter } from '../base/aborts.ts';
import { DIST } from '../base/install.ts';
import type { BuildEvent, BuildOptions, BuildResult, BuildStep } from './api.ts';
import { BuildLog } from './build-log.ts';
import { lockFolder, prepareFolder } from './folder.ts';
import { surplusCopiesOf } from './kept-data.ts';
import { commandOf, type Product } from './model.ts';
import { makePlan } from './plan.ts';
import { actionsOf, checkUpToDate, outputOf, produceAll } from './produce.ts';
import { openProject, type Project } from './project.ts';
import type { Freshness } from './rpc.ts';
import { idOf, Runner } from './runner.ts';
import { Tools } from './tools.ts';

function dryRunResult(found: Map<Product, Freshness>): Pick<BuildResult, 'outputs' | 'steps'> {
  const steps = new Map<string, BuildStep>();
  const outputs = [...found].map(([product, freshness]) => {
    if (freshness !== 'stale') return outputOf(product, freshness);
    for (const action of actionsOf(product)) {
      const [{ kind, label }, command] = [action, commandOf(action)];
      steps.set(idOf(action), { kind, label, command, state: 'planned', startMs: 0, ms: 0, messages: '' });
    }
    return outputOf(product, 'planned');
  });
  return { outputs, steps: [...steps.values()] };
}

export async function buildProject(project: Project, options: BuildOptions): Promise<BuildResult> {
  const startedAt = performance.now();
  const { loaded, folder, env, jobs, underWay, cache } = project;
  const { dryRun = false, keepGoing = false, timeoutMs } = options;
  const emit = (event: BuildEvent): void => options.onProgress?.(event);
  options.signal?.throwIfAborted();
  const stop = options.signal ? stopperAfter(options.signal) : stopperAfter();
  const { signal } = stop;
  let unlock: (() => void) | undefined;
  try {
    const waiting = (): void => emit({ type: 'note', message: `waiting for another build in ${folder}` });
    unlock = dryRun ? undefined : await lockFolder(folder, signal, waiting);
    const buildLog = new BuildLog(folder);
    const launcher = cache ? `${DIST}/kiln` : undefined;
    const plan = await makePlan(loaded, { ...project, launcher, merging: { buildLog, cores: underWay } });
    const { root } = plan;
    const tools = new Tools(root, { CMAKE_BUILD_PARALLEL_LEVEL: String(jobs), ...env }, cache, jobs);
    const running = { root, tools, buildLog, jobs: underWay, keepGoing, signal, startedAt, emit };
    const runner = new Runner(running);
    const claimed = new Set(plan.products.flatMap(({ output, globFolder }) => (globFolder ? [] : output)));
    const context = { ...running, runner, timeoutMs, claimed, stop };
    if (!dryRun) prepareFolder(plan);
    const deleteSurplusCopies = surplusCopiesOf(plan);
    const found = await checkUpToDate(context, plan, !dryRun);
    const done = dryRun ? dryRunResult(found) : { outputs: await produceAll(context, found), steps: runner.steps };
    const { failures } = runner;
    const ok = failures.length === 0;
    if (!dryRun) buildLog.save();
    if (!dryRun && ok) deleteSurplusCopies();
    const { fromEnvironment } = loaded;
    const inherited = Object.keys(fromEnvironment).length > 0 && { fromEnvironment };
    return { version: 1, ok, ...done, failures, ...inherited, ms: Math.round(performance.now() - startedAt) };
  } finally {
    unlock?.();
    stop.abort();
  }
}

/**
 * Builds the targets of a manifest. A failed step or check gives a result whose `ok` is false.
 * A wrong manifest rejects with an `InputError`, before anything runs.
 */
export async function build(options: BuildOptions = {}): Promise<BuildResult> {
  return buildProject(await openProject(options), options);
}
