// A scorecard for any checkout and build command: the CPU time of the plain compiler, ccache and Kiln, and whether their
// objects agree. docs/benchmarks.md describes the options. The exit status is 1 if an object of Kiln's differs.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { Contender, git } from './history/contender.mjs';
import { buildsOf } from './history/scenarios.mjs';
import { printTable, Rig } from './launcher/rig.mjs';

const SCENARIOS = ['cold', 'clean', 'clone', 'worktree', 'commits', 'comment', 'typo'];
const USAGE = `usage: history.mjs CHECKOUT --build COMMAND [--prepare COMMAND] [--wrap COMPILER,…] [--kiln-run]
  [--scenarios ${SCENARIOS}] [--tools ccache,kiln,PATH/kiln] [--edit FILE] [--outputs REGEX]
  [--at COMMIT | --commits RANGE [--last N] [--touching PATH]…]`;

function refuse(problem) {
  console.error(`${problem}\n${USAGE}`);
  process.exit(2);
}

function readOptions() {
  const text = (fallback) => ({ type: 'string', ...(fallback && { default: fallback }) });
  const options = {
    ...{ build: text(), prepare: text(), wrap: text(), 'kiln-run': { type: 'boolean' } },
    ...{ scenarios: text(SCENARIOS.join()), tools: text('ccache,kiln'), edit: text() },
    outputs: text('\\.(o|obj|cubin|fatbin|ptx|hsaco|co)$'),
    ...{ at: text('HEAD'), commits: text(), last: text('-1') },
    touching: { type: 'string', multiple: true, default: [] },
  };
  try {
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    if (positionals.length !== 1 || !values.build) refuse('name one checkout and a build command');
    const scenarios = ['cold', ...values.scenarios.split(',')];
    for (const name of scenarios) if (!SCENARIOS.includes(name)) refuse(`no scenario is named ${name}`);
    const source = git(positionals[0], 'rev-parse', '--show-toplevel');
    const listing = ['rev-list', '--reverse', '--first-parent', `--max-count=${values.last}`, values.commits, '--'];
    const commits = values.commits ? git(source, ...listing, ...values.touching).match(/\w+/g) : [];
    if (!commits) refuse(`${values.commits} has no such commit`);
    const base = git(source, 'rev-parse', '--verify', commits[0] ? `${commits[0]}^` : `${values.at}^{commit}`);
    return {
      ...values,
      source,
      builds: buildsOf(base, commits).filter(({ scenario }) => scenarios.includes(scenario)),
    };
  } catch (error) {
    return refuse(error.message.trim());
  }
}

const sum = (values) => values.reduce((a, b) => a + b, 0);
const callsIn = ({ hits, partialHits, misses, failures, bypasses }) => [
  ...[hits, partialHits, misses, failures],
  sum(Object.values(bypasses)),
];

/** A row has, for each tool, its CPU seconds, the outputs that are not the plain build's, and Kiln's counts of calls. */
function rowOf({ scenario, name }, results) {
  const [plain] = results;
  const tools = results.map(({ cpu, outputs, stats }) => ({
    cpu,
    differing: [...new Set([...plain.outputs.keys(), ...outputs.keys()])].filter(
      (file) => outputs.get(file) !== plain.outputs.get(file),
    ),
    calls: stats && callsIn(stats),
    stats,
  }));
  return { scenario, name, built: plain.built, tools };
}

function totalOf(rows) {
  const tools = rows[0].tools.map(({ calls }, at) => {
    const own = rows.map((row) => row.tools[at]);
    return {
      cpu: sum(own.map(({ cpu }) => cpu)),
      differing: own.flatMap(({ differing }) => differing),
      calls: calls?.map((_, kind) => sum(own.map((one) => one.calls[kind]))),
    };
  });
  return { name: `All ${rows.length} commits`, built: sum(rows.map(({ built }) => built)), tools };
}

function cellsOf({ scenario, name, built, tools: [plain, ...others] }) {
  const hasShare = plain.cpu > 0 && (built > 0 || scenario === 'typo');
  const cells = others.flatMap(({ cpu, calls, differing }) => [
    `${cpu.toFixed(2)} s${hasShare ? ` (${(cpu / plain.cpu).toFixed(2)})` : ''}`,
    ...(calls ? [calls.join('/')] : []),
    differing.length,
  ]);
  return [name, built, `${plain.cpu.toFixed(2)} s`, ...cells];
}

function measure(rigs, project) {
  const contenders = rigs.map((rig) => new Contender(rig, project));
  const rows = [];
  let cold;
  let objects = [];
  for (const build of project.builds) {
    const results = contenders.map((contender, at) =>
      at === 0 && build.likeCold ? cold : contender.turn((one) => build.run(one, objects)),
    );
    cold ??= results[0];
    objects = [...results[0].outputs.keys()];
    if (cold.built === 0) throw new Error('the build left no object in the checkout; name its outputs with --outputs');
    rows.push(rowOf(build, results));
    if (rows[0].tools.some(({ calls }) => calls && sum(calls) === 0))
      throw new Error('no compile reached Kiln; use $LAUNCHER in the build command, --wrap or --kiln-run');
    console.error(cellsOf(rows.at(-1)).join(' | '));
  }
  return rows;
}

/** Counts the calls for each optimisation that was off and its reason, and for each reason not to cache. */
function printWhatWasOff(rig, rows) {
  const counts = new Map();
  const add = (what, reason, calls) => {
    const cells = `${what} | ${reason.replaceAll('|', '\\|')}`;
    counts.set(cells, (counts.get(cells) ?? 0) + calls);
  };
  for (const { optimisationsOff } of rig.kilnJson('why', '--since', '30d').calls)
    for (const { optimisation, reason } of optimisationsOff) add(optimisation, reason, 1);
  for (const { bypasses, notStored } of rows.map(({ stats }) => stats)) {
    for (const [reason, calls] of Object.entries(bypasses)) add('all (bypass)', reason, calls);
    for (const [reason, calls] of Object.entries(notStored)) add('all (not stored)', reason, calls);
  }
  const lines = [...counts].sort(([, a], [, b]) => b - a);
  if (lines.length > 0) printTable(`Optimisations that were off: ${rig.tool}`, ['What', 'Reason', 'Calls'], lines);
}

function print(rigs, rows) {
  const commits = rows.filter(({ scenario }) => scenario === 'commits');
  const shown = rows.flatMap((row) => (row === commits.at(-1) ? [row, totalOf(commits)] : [row]));
  const columns = rigs.slice(1).flatMap(({ tool, kiln }) => [tool, ...(kiln ? ['Calls'] : []), 'Differ']);
  const header = ['Build', 'Objects', 'plain', ...columns];
  printTable("CPU time, and its share of the plain build's", header, shown.map(cellsOf));
  console.log('\nCalls are hits/partial hits/misses/failures/bypasses.');
  for (const [at, rig] of rigs.entries()) {
    const own = rows.map(({ name, tools }) => ({ name, ...tools[at] }));
    const differing = own.flatMap(({ name, differing }) => differing.map((file) => [name, file]));
    if (differing.length > 0) printTable(`Objects that differ: ${rig.tool}`, ['Build', 'Object'], differing);
    if (rig.kiln) printWhatWasOff(rig, own);
    // ccache's `base_dir` changes `__FILE__`, as its manual says.
    if (rig.kiln && differing.length > 0) process.exitCode = 1;
  }
}

const options = readOptions();
const scratch = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'kiln-history-')));
try {
  const project = { ...options, stage: `${scratch}/stage` };
  await Rig.useAll(['plain', ...options.tools.split(',')], undefined, (rigs) => print(rigs, measure(rigs, project)));
} catch (error) {
  console.error(error.message);
  process.exitCode = 2;
} finally {
  fs.rmSync(scratch, { recursive: true, force: true });
}
