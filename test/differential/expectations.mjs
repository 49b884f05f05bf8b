// Which steps Kiln may run after each kind of edit. Asserted only between calm compiles (harness.mjs).

/** Step names by role. HIP's `compile` is a front end and a back end in one process. */
const STEPS = {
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
    deviceBack: /^(back|compile|lld|ld\.lld) gfx/,
    hostBack: /^(back|compile) host$/,
    perTarget: /^(front|back|compile|lld|ld\.lld) /,
  },
  // Device passes end at bitcode, and one step generates the code of all architectures.
  hipNewDriver: {
    deviceFront: /^(front|compile) gfx/,
    optimiser: /^clang-linker-wrapper/,
    deviceBack: /^clang-linker-wrapper/,
    hostBack: /^(back|compile) host$/,
    perTarget: /^(front|back|compile) /,
  },
};
const PLAN = /^plan\b/;
const LIGHT = /^(plan|preprocess|fatbinary|clang-offload-bundler|llvm-offload-binary)\b/;

/**
 * `outcome`: of the whole call. `only`: no other step runs. `runs` and `skips`: some step, and no step, of that role
 * runs; with `ofOldTargets`, among the architectures that were there before. `uses`: it runs or comes from the store.
 */
const EXPECTED = {
  unchanged: { outcome: 'hit', only: /^$/ },
  // In another environment, Kiln may ask a wrapper again what it runs.
  earlierState: { outcome: 'hit', only: PLAN },
  unrelatedVariable: { outcome: 'hit', only: PLAN },
  comment: { only: LIGHT },
  unusedDefine: { only: LIGHT },
  hostEdit: { runs: 'deviceFront', skips: 'deviceBack' },
  kernelEdit: { runs: 'optimiser', skips: 'hostBack' },
  architectureAdded: { skips: 'perTarget', ofOldTargets: true },
  architectureDropped: { skips: 'perTarget' },
  splitAtBitcode: { uses: 'optimiser' },
};

/** gcc is cached whole: what is not a hit is a miss. */
const expectedOf = (pipeline, reuse) =>
  pipeline === 'gcc' && !EXPECTED[reuse].outcome ? { outcome: 'miss' } : EXPECTED[reuse];

/** How a call, as `kiln why --json` tells it, breaks the expectation. Empty if it does not. */
export function violations({ pipeline, reuse, oldTargets }, { outcome, steps }) {
  const expected = expectedOf(pipeline, reuse);
  const roles = STEPS[pipeline];
  const ran = steps.filter(({ where }) => where === 'local' || where === 'farm').map(({ name }) => name);
  const counts = (name) => !expected.ofOldTargets || oldTargets.some((target) => name.endsWith(target));
  const isForbidden = (name) =>
    (expected.only && !expected.only.test(name)) ||
    (expected.skips && roles[expected.skips].test(name) && counts(name));
  const found = ran.filter(isForbidden).map((name) => `${name} ran`);
  if (expected.outcome && outcome !== expected.outcome) found.push(`a ${outcome}, not a ${expected.outcome}`);
  if (expected.runs && !ran.some((name) => roles[expected.runs].test(name)))
    found.push(`no step ${roles[expected.runs]} ran`);
  if (expected.uses && !steps.some(({ name }) => roles[expected.uses].test(name)))
    found.push(`no step ${roles[expected.uses]} was used`);
  return found;
}
