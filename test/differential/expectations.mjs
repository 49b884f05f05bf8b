// Which steps Kiln may run after each kind of edit. Asserted only between calm compiles (harness.mjs).
import { LIGHT } from '../support/steps.mjs';

/** Step names by role. HIP's `compile` is a front end and a back end in one process. */
const STEPS = {
  gcc: { hostBack: /^compile$/ },
  nvcc: {
    deviceFront: /^cicc /,
    optimiser: /^nvvm /,
    deviceBack: /^(nvvm|ptxas) /,
    hostBack: /^host$/,
    perTarget: /^(cicc|nvvm|ptxas) /,
  },
  hip: {
    deviceFront: /^front gfx/,
    optimiser: /^back gfx/,
    deviceBack: /^(back|compile|lld|ld\.lld|lto) gfx/,
    hostBack: /^(back|compile) host$/,
    perTarget: /^(front|back|compile|lld|ld\.lld|lto) /,
  },
  // A device pass is one step, since it writes PTX.
  clangCuda: {
    deviceFront: /^compile sm_/,
    optimiser: /^compile sm_/,
    deviceBack: /^ptxas /,
    hostBack: /^(back|compile) host$/,
    perTarget: /^(compile|ptxas) sm_/,
  },
};
const PLAN = /^(plan|relocate)\b/;

/**
 * `outcome`: of the whole call. `only`: no other step runs. `runs` and `skips`: some step, and no step, of each role
 * runs; `skips` does not cover an architecture that the edit adds. `uses`: a step of each role
 * runs or comes from the store.
 */
const EXPECTED = {
  // Proves that each role still names a step, without which `skips` would assert nothing.
  first: { outcome: 'miss', runs: ['deviceFront', 'optimiser', 'deviceBack', 'hostBack', 'perTarget'] },
  unchanged: { outcome: 'hit', only: /^relocate$/ },
  // In another environment, Kiln may ask a wrapper again what it runs.
  earlierState: { outcome: 'hit', only: PLAN },
  unrelatedVariable: { outcome: 'hit', only: PLAN },
  comment: { only: LIGHT },
  headerComment: { only: LIGHT },
  unusedDefine: { only: LIGHT },
  // A sibling has just compiled the declaration.
  unusedDeclaration: { only: LIGHT },
  // Any of those four, where clang's front end must run because `clang -E` leaves macros in pragmas unexpanded.
  sameBitcode: { skips: ['deviceBack', 'hostBack'] },
  hostEdit: { runs: ['deviceFront', 'hostBack'], skips: ['deviceBack'] },
  kernelEdit: { runs: ['optimiser'], skips: ['hostBack'] },
  architectureAdded: { skips: ['perTarget', 'hostBack'] },
  architectureDropped: { skips: ['perTarget', 'hostBack'] },
  splitAtBitcode: { uses: ['deviceFront', 'optimiser'] },
};

const HOST = /^(cudafe|host|compile)$/;
const HOST_AND_STUB = /^(cudafe|host|compile|cicc .*)$/;
const { perTarget } = STEPS.nvcc;

/** The steps that may run besides, where the host's or the device's output holds line numbers. */
const FOR_LINES = {
  host: {
    // The program's kernel is in the main file, so the stub holds that file's lines.
    comment: HOST_AND_STUB,
    headerComment: HOST,
    // Bitcode numbers its unnamed types anew.
    unusedDeclaration: /^(cudafe|host|compile|(cicc|nvvm) .*)$/,
    // The size of the device code may change.
    kernelEdit: HOST,
    architectureAdded: HOST_AND_STUB,
    architectureDropped: HOST_AND_STUB,
  },
  // Line tables also hold each source's size.
  device: { comment: perTarget, headerComment: perTarget, unusedDeclaration: perTarget, hostEdit: perTarget },
};

/** gcc compiles in one step, which any edit to code repeats. */
const expectedOf = (pipeline, reuse) =>
  pipeline === 'gcc' && EXPECTED[reuse].runs ? { outcome: 'miss', runs: ['hostBack'] } : EXPECTED[reuse];

/** How a call, as `kiln why --json` tells it, breaks the expectation. Empty if it does not. */
export function violations({ pipeline, reuse, newTargets, linesSeenBy = [] }, call) {
  const { outcome, only, runs = [], skips = [], uses = [] } = expectedOf(pipeline, reuse);
  const used = call.steps.map(({ name }) => name);
  const ran = call.steps.filter(({ where }) => where === 'local' || where === 'farm').map(({ name }) => name);
  const hasRole = (name, role) => STEPS[pipeline][role].test(name);
  const isNew = (name) => newTargets.some((target) => name.endsWith(target));
  const isForbidden = (name) =>
    (only && !only.test(name)) || (skips.some((role) => hasRole(name, role)) && !isNew(name));
  const isForLines = (name) => linesSeenBy.some((side) => FOR_LINES[side][reuse]?.test(name));
  const missingFrom = (names, roles) => roles.filter((role) => !names.some((name) => hasRole(name, role)));
  return [
    ...(outcome && call.outcome !== outcome ? [`a ${call.outcome}, not a ${outcome}`] : []),
    ...ran.filter((name) => isForbidden(name) && !isForLines(name)).map((name) => `${name} ran`),
    ...missingFrom(ran, runs).map((role) => `no ${role} step ran`),
    ...missingFrom(used, uses).map((role) => `no ${role} step was used`),
  ];
}
