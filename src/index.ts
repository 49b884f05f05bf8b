// The library. Every name here is kept working.
export { InputError } from './base/errors.ts';
export type { BuildEvent, BuildFailure, BuildOptions, BuildOutput, BuildResult, BuildStep } from './build/api.ts';
export { build } from './build/build.ts';
export type { BuildManifest, BuildTarget } from './build/schema.ts';
