// Names the steps of a compile, for tests of what an edit costs.

/** The steps that compile nothing, and cost little. */
export const LIGHT = /^(plan|preprocess|relocate|fatbinary|clang-offload-bundler|llvm-offload-binary)\b/;

/** The sorted names of the steps that ran here and compile something. `steps` comes from `kiln why --json`. */
export const compilerStepsRun = (steps) =>
  steps
    .filter(({ name, where }) => where === 'local' && !LIGHT.test(name))
    .map(({ name }) => name)
    .sort();
