// Applies edits one after another. After each, compares Kiln with the plain compiler and checks what Kiln reused.
//
// An edit is a whole compile: { label, files, links, times, argv, env, unrelatedEnv, pipeline, architectures }, and
//   calm    no option or construct lets Kiln take the exact path
//   reuse   the row of expectations.mjs that describes the change from the edit before
//   during  files to save and links to retarget while Kiln compiles (change-on-read.py)
//   sibling the source's name, if another source with the same headers is to be compiled first
//   namesInPragmas  some pragma has an operand that may be a macro
//   linesSeenBy  `host` and `device`, if an option writes lines into that code's output
//   resumes whether nvcc's front ends must, or must not, go on from where they were parked
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { compilerStepsRun } from '../support/steps.mjs';
import { violations } from './expectations.mjs';
import { Workspace } from './workspace.mjs';

/** How many compiles back a stored state must still hit. The store keeps a limited number for each command line. */
const RECENT = 5;

const digest = (value) => createHash('sha256').update(JSON.stringify(value)).digest('hex');
const stateOf = ({ files, links, times, argv, env }) => digest([files, links, times, argv, env]);

/** `recent` holds the last compiles, oldest first; `stored` is set for those that were calm, silent and stored. */
function reuseToAssert(edit, state, recent) {
  const previous = recent.at(-1);
  if (edit.reuse === 'splitAtBitcode') return edit.reuse;
  if (!previous) return 'first';
  if (previous.stored && previous.state === state)
    return isDeepStrictEqual(previous.edit.unrelatedEnv, edit.unrelatedEnv) ? 'unchanged' : 'unrelatedVariable';
  if (recent.some((earlier) => earlier.stored === 'now' && earlier.state === state)) return 'earlierState';
  if (!previous.stored) return undefined;
  // clang passes the list of CUDA architectures as a `-D`, which the program does not use.
  const changesList = edit.pipeline === 'clangCuda' && edit.reuse?.startsWith('architecture');
  const keepsTokens =
    changesList || ['comment', 'headerComment', 'unusedDefine', 'unusedDeclaration'].includes(edit.reuse);
  if (!keepsTokens || !edit.namesInPragmas || edit.pipeline === 'nvcc') return edit.reuse;
  return edit.pipeline === 'gcc' ? undefined : 'sameBitcode';
}

class Comparison {
  report = {
    compared: 0,
    calm: 0,
    saves: 0,
    unrepeatable: 0,
    asserted: {},
    ran: {},
    rejected: [],
    diagnosed: [],
    differences: [],
    unexpected: [],
  };
  #plainResults = new Map();
  #recent = [];
  /** nvcc's steps that have not seen the present unused declarations. They change the host's text, and the names of types in bitcode. */
  #behind = new Set();

  constructor(workspace, onFinding) {
    this.workspace = workspace;
    this.onFinding = onFinding;
  }

  #found(list, edit, details) {
    const finding = { edit: this.report.compared, label: edit.label, argv: edit.argv.join(' '), ...details };
    this.report[list].push(finding);
    this.onFinding(list, finding, [...this.#recent.map((earlier) => earlier.edit), edit]);
  }

  #plainResult(edit, state) {
    // nvcc's line tables hold each source's time.
    const timed = edit.argv.includes('-lineinfo') ? Object.keys(edit.files) : [];
    const key = digest([state, timed.map((name) => this.workspace.modifiedAt(name))]);
    if (!this.#plainResults.has(key)) this.#plainResults.set(key, this.workspace.compilePlain(edit));
    return this.#plainResults.get(key);
  }

  /** Returns whether the results agree. */
  #compare(edit, plain, cached) {
    // A compile that overlaps a save may read either version, each pass for itself. The next must be exact.
    const compared = edit.during ? ['status'] : Object.keys({ ...plain, ...cached });
    const unlike = (other) => compared.filter((part) => !isDeepStrictEqual(plain[part], other[part]));
    // What differs between two plain runs may differ: nvcc's unit id can hold its process id.
    const unrepeatable = unlike(cached).length > 0 && !edit.during ? unlike(this.workspace.compilePlain(edit)) : [];
    if (unrepeatable.length > 0) this.report.unrepeatable += 1;
    const parts = unlike(cached).filter((part) => !unrepeatable.includes(part));
    const only = (result) => Object.fromEntries(parts.map((part) => [part, result[part]]));
    if (parts.length > 0) this.#found('differences', edit, { parts, plain: only(plain), kiln: only(cached) });
    return parts.length === 0;
  }

  /** Returns when the result was stored: `now`, `before`, or never. */
  #checkReuse(edit, state) {
    const { calls, steps } = this.workspace.ask('why', '--last');
    const [{ outcome, notStored, causes }] = calls;
    const asserted = reuseToAssert(edit, state, this.#recent);
    const reuse = this.#behind.has({ kernelEdit: 'host', hostEdit: 'cicc' }[asserted]) ? undefined : asserted;
    for (const { name, where } of steps) if (where === 'local') this.#behind.delete(name.split(' ')[0]);
    const problems = outcome === 'bypass' || outcome === 'failed' ? [`${outcome}: ${JSON.stringify(causes)}`] : [];
    if (notStored) problems.push(`not stored: ${JSON.stringify(notStored)}`);
    if (reuse) {
      const oldTargets = this.#recent.at(-1)?.edit.architectures ?? [];
      const newTargets = (edit.architectures ?? []).filter((target) => !oldTargets.includes(target));
      problems.push(...violations({ ...edit, reuse, newTargets }, { outcome, steps }));
      this.report.asserted[reuse] = (this.report.asserted[reuse] ?? 0) + 1;
      this.report.ran[reuse] = [...(this.report.ran[reuse] ?? []), ...compilerStepsRun(steps)];
    }
    if (problems.length > 0) {
      const seen = steps.map(({ name, where }) => `${name} (${where})`).join(', ');
      this.#found('unexpected', edit, { reuse, problems, outcome, steps: seen });
    }
    return !notStored && { hit: 'before', partial: 'now', miss: 'now' }[outcome];
  }

  #checkResumed(edit) {
    const { calls, steps } = this.workspace.ask('why', '--last');
    const ran = steps.filter(({ name, where }) => /^(cudafe|cicc)\b/.test(name) && where === 'local');
    const problems = ran
      .filter(({ skippedMs }) => (skippedMs !== undefined) !== edit.resumes)
      .map(({ name }) => `${name} ${edit.resumes ? 'started afresh' : 'resumed'}`);
    if (ran.length === 0 || calls[0].outcome === 'bypass') problems.push(`no front end served a ${calls[0].outcome}`);
    if (problems.length > 0) this.#found('unexpected', edit, { problems });
    const kind = edit.resumes ? 'resumed' : 'afresh';
    this.report.asserted[kind] = (this.report.asserted[kind] ?? 0) + 1;
  }

  add(edit) {
    const { workspace, report } = this;
    const state = stateOf(edit);
    workspace.write(edit);
    const plain = this.#plainResult(edit, state);
    if (edit.sibling) workspace.compileSibling(edit);
    if (edit.sibling && edit.pipeline === 'nvcc') this.#behind = new Set(['host', 'cicc']);
    const cached = workspace.compileWithKiln(edit);
    report.compared += 1;
    if (plain.status !== 0) report.rejected.push(edit.label);
    if (plain.stderr !== '') report.diagnosed.push(edit.label);
    if (edit.during && workspace.holds(edit.during)) report.saves += 1;
    const agrees = this.#compare(edit, plain, cached);
    if (edit.resumes !== undefined) this.#checkResumed(edit);
    const calm = edit.calm && !edit.during && plain.status === 0 && plain.stdout + plain.stderr === '';
    if (calm) report.calm += 1;
    // After a wrong result, the store does not hold the steps that the next edit should reuse.
    const stored = calm && agrees && this.#checkReuse(edit, state);
    this.#recent = [...this.#recent, { edit, state, stored }].slice(-RECENT);
  }
}

/**
 * The report's `differences` are results unlike the plain compiler's, and `unexpected` are calm compiles that were
 * bypassed or ran the wrong steps. `asserted` counts the edits checked for each kind of reuse, and `ran` names the steps
 * that those ran. `rejected` names the edits that the plain compiler failed, and `diagnosed` those for which it printed
 * an error or a warning. `saves` counts the changes that did happen during a compile.
 * `onFinding` is also given the last few edits, which usually reproduce the finding.
 */
export function compareAfterEach(kiln, edits, { onFinding = () => {}, onEdit = () => {} } = {}) {
  const workspace = new Workspace(kiln);
  try {
    const comparison = new Comparison(workspace, onFinding);
    for (const edit of edits) {
      comparison.add(edit);
      onEdit(comparison.report);
    }
    return { ...comparison.report, stats: workspace.ask('stats') };
  } finally {
    workspace.remove();
  }
}
