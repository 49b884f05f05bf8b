// The library. Every name here is kept working.
export { InputError } from './base/errors.ts';
export { checkBinaries } from './binary/check.ts';
export type { CheckResult, ReleaseRules } from './binary/rules.ts';
export type { BuildEvent, BuildFailure, BuildOptions, BuildOutput, BuildResult, BuildStep } from './build/api.ts';
export { build } from './build/build.ts';
export type { BuildManifest, BuildTarget } from './build/schema.ts';
export { type ExecOptions, type ExecResult, exec } from './exec/exec.ts';
