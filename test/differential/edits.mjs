// Sequences of edits to the program, scripted and random. harness.mjs describes what they yield.
import { randomFrom } from '../faults/random.mjs';
import { driverOf } from './drivers.mjs';
import { FAULTS, faultsOf } from './faults.mjs';
import { KNOBS } from './knobs.mjs';
import { render } from './program.mjs';

/** Holds the program's state. Each method that changes it returns the compile to run next. */
class Editor {
  #number = 0;

  constructor(driverName) {
    this.driver = driverOf(driverName);
    this.knobs = { ...KNOBS[this.driver.family], ...this.driver.knobs };
    const values = Object.entries(this.knobs).map(([name, { calm }]) => [name, this.#resolve(calm[0])]);
    const { architectures, runtimes } = this.driver;
    this.initial = { ...Object.fromEntries(values), architectures: architectures.slice(0, 1), runtime: runtimes[0] };
    this.state = this.initial;
    this.history = [];
  }

  #resolve(value) {
    return typeof value === 'function' ? value(this.#number + 1) : value;
  }

  /** The knobs whose value allows Kiln to take the exact path. */
  get exactKnobs() {
    return Object.keys(this.knobs).filter((name) => this.knobs[name].exact?.includes(this.state[name]));
  }

  initialValues(names) {
    return Object.fromEntries(names.map((name) => [name, this.initial[name]]));
  }

  apply(title, { during, ...values }, reuse) {
    this.#number += 1;
    const changes = Object.entries(values)
      .map(([name, value]) => [name, this.#resolve(value)])
      .filter(([name, value]) => value !== this.state[name]);
    this.state = { ...this.state, ...Object.fromEntries(changes) };
    this.history.push(this.state);
    return {
      label: `${title}: ${changes.map(([name, value]) => `${name} = ${JSON.stringify(value)}`).join(', ')}`,
      ...render(this.state, this.driver),
      pipeline: this.driver.pipeline,
      linesSeenBy: this.driver.linesSeenBy,
      architectures: this.state.architectures,
      calm: this.exactKnobs.length === 0,
      reuse,
      sibling: changes.some(([name]) => name === 'unusedDeclaration' || name === 'lookAlike') && this.driver.file,
      during: during && this.#changeOnDisk(during),
    };
  }

  /** The files and links that `values` would change, as change-on-read.py takes them. */
  #changeOnDisk({ values, ...trigger }) {
    const [before, after] = [this.state, { ...this.state, ...values }].map((state) => render(state, this.driver));
    const changed = (kind) =>
      Object.fromEntries(Object.entries(after[kind]).filter(([name, value]) => value !== before[kind][name]));
    return { ...trigger, files: changed('files'), links: changed('links') };
  }

  turn(name, value) {
    return this.apply('edit', { [name]: value }, this.knobs[name].reuse);
  }

  addArchitecture(architecture) {
    return this.apply('add', { architectures: [...this.state.architectures, architecture] }, 'architectureAdded');
  }

  /** Drops the oldest, so that the result is not simply the state before the last addition. */
  dropArchitecture() {
    return this.apply('drop', { architectures: this.state.architectures.slice(1) }, 'architectureDropped');
  }

  undo(edits) {
    return this.apply('undo', this.history.at(-1 - edits) ?? this.initial);
  }

  /** `reset` is applied together with the fault's first edit. */
  *fault(name, reset) {
    for (const [at, values] of FAULTS[name].edits.entries()) {
      const [only, ...more] = Object.keys(values);
      const reuse = at > 0 && more.length === 0 ? this.knobs[only]?.reuse : undefined;
      yield this.apply(name, at === 0 ? { ...reset, ...values } : values, reuse);
    }
  }
}

function* eachReuse(editor) {
  yield editor.apply('start', editor.initial);
  yield editor.apply('repeat', {});
  for (const name of [
    'unrelatedVariable',
    'topComment',
    'headerComment',
    'unusedDefine',
    'hostConstant',
    'kernelConstant',
  ])
    yield editor.turn(name, editor.knobs[name].calm[0]);
  yield editor.undo(2);
  const [, second] = editor.driver.architectures;
  if (second) yield* [editor.addArchitecture(second), editor.dropArchitecture()];
  // Last, since with nvcc the edit after it may run one step more.
  yield editor.turn('unusedDeclaration', editor.knobs.unusedDeclaration.calm[0]);
}

function* movedLines(editor) {
  yield editor.apply('start', editor.initial);
  for (const name of ['headerComment', 'topComment', 'kernelConstant'])
    yield editor.turn(name, editor.knobs[name].calm[0]);
}

const SCRIPTS = { reuse: eachReuse, lines: movedLines };

/**
 * Each part is `reuse`, for every row of expectations.mjs; `lines`, for the few rows that debug information changes most; or
 * the name of a fault. The default is all that apply.
 */
export function* scriptedEdits(driver, parts) {
  const editor = new Editor(driver);
  const known = [...Object.keys(SCRIPTS), ...faultsOf(editor.driver.family)];
  for (const part of parts ?? known) {
    if (!known.includes(part)) throw new Error(`${driver} has no part ${part}; it has ${known.join(', ')}`);
    yield* Object.hasOwn(SCRIPTS, part) ? SCRIPTS[part](editor) : editor.fault(part, editor.initial);
  }
}

/** Edits from the editor's state, without end. */
function* randomWalk(editor, random) {
  const { knobs, driver } = editor;
  const names = Object.keys(knobs);
  const turnOneOf = (choices) => {
    const name = random.pick(choices);
    const values = [...knobs[name].calm, ...(knobs[name].exact ?? [])];
    const others = values.filter((value) => value !== editor.state[name]);
    return editor.turn(name, random.pick(others.length > 0 ? others : values));
  };
  const turnFor = (reuse) => () => [turnOneOf(names.filter((name) => knobs[name].reuse === reuse))];
  let faults = [];
  const nextFault = () => {
    // Drawn without replacement, so that a run of a few hundred edits has them all.
    if (faults.length === 0) faults = random.shuffled(faultsOf(driver.family));
    return editor.fault(faults.pop(), editor.initialValues([...editor.exactKnobs, 'wrapper']));
  };
  const addArchitecture = () => {
    const absent = driver.architectures.filter((name) => !editor.state.architectures.includes(name));
    return absent.length > 0 ? [editor.addArchitecture(random.pick(absent))] : [];
  };
  const weighted = [
    [2, turnFor('comment')],
    [1, turnFor('headerComment')],
    [1, turnFor('unusedDefine')],
    [4, turnFor('unusedDeclaration')],
    [3, () => [turnOneOf(['lookAlike'])]],
    [1, turnFor('unrelatedVariable')],
    [2, turnFor('hostEdit')],
    [2, turnFor('kernelEdit')],
    [1, addArchitecture],
    [1, () => [editor.apply('repeat', {})]],
    [1, () => [editor.undo(1 + random.below(3))]],
    [4, () => [turnOneOf(names.filter((name) => !knobs[name].reuse))]],
    [2, () => [turnOneOf(['flags', 'flags', 'warnings', 'position', 'hostStatement'])]],
    [4, nextFault],
  ].flatMap(([weight, move]) => Array(weight).fill(move));

  yield editor.apply('start', {});
  for (;;) {
    // None of these lasts long: a second architecture and the full runtime cost time, and exact values leave no
    // reuse to assert.
    const otherRuntime = driver.runtimes.find((runtime) => runtime !== editor.state.runtime);
    if (editor.state.architectures.length > 1 && !random.oneIn(3)) yield editor.dropArchitecture();
    else if (editor.exactKnobs.length > 0 && random.oneIn(2))
      yield editor.apply('reset', editor.initialValues(editor.exactKnobs));
    else if (editor.state.pragmaMacro !== 'none' && random.oneIn(4)) yield editor.turn('pragmaMacro', 'none');
    else if (editor.state.leading !== 'none' && random.oneIn(8)) yield editor.turn('leading', 'none');
    else if (otherRuntime && random.oneIn(otherRuntime === editor.initial.runtime ? 6 : 20))
      yield editor.apply('edit', { runtime: otherRuntime });
    else yield* random.pick(weighted)();
  }
}

/** A first compile, then `count` edits. */
export function* randomEdits(driver, seed, count) {
  const walk = randomWalk(new Editor(driver), randomFrom(driver, seed));
  for (let edit = 0; edit <= count; edit++) yield walk.next().value;
}
