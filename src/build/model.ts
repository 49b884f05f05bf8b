// A build's plan, as plain data. Commands run in the manifest's folder, and spell their paths from there.
import type { Environment } from '../base/files.ts';
import type { ReleaseRules } from '../binary/rules.ts';
import type { BuildStep } from './api.ts';
import type { BuildLog } from './build-log.ts';
import type { Toolchains } from './toolchains.ts';
import type { Variant } from './variants.ts';

export interface Action {
  kind: BuildStep['kind'];
  label: string;
  /** Empty for `embed`, which Kiln does itself. */
  argv: string[];
  /** Added to the build's environment. */
  env?: Record<string, string> | undefined;
  inputs: string[];
  output: string;
  /** Its output holds data of `delete_embedded`, of which there is to be one copy: kept-data.ts. */
  holdsKeptData?: true | undefined;
  /** Set for both actions of a CMake project. */
  cmake?: CmakeBuild | undefined;
}

export interface CmakeBuild {
  folder: string;
  project: string;
  /** The command that configures the folder. */
  configure: string[];
  /** The names and globs in the folder that are published, and the absolute paths that they go to. */
  outputs: string[];
  destinations: string[];
}

/** The command with its variables, as a shell or another build tool would run it. */
export function commandOf({ argv, env }: Action): string[] {
  return env ? ['env', ...Object.entries(env).map(([name, value]) => `${name}=${value}`), ...argv] : argv;
}

export interface Unit {
  action: Action;
  /** For a merged unit: the compiles of its single files, which run if it fails. */
  separately?: Action[];
}

/** One output, and the actions that make it. */
export interface Product {
  variant: Variant;
  /** Absolute. */
  output: string;
  units: Unit[];
  /** The link or archive action for the units' outputs. Without it, the single unit makes the product. */
  combine?: ((objects: string[]) => Action) | undefined;
  /** The products that must be published before `combine` runs. */
  needs: Product[];
  rules: ReleaseRules;
  /** Its GPU sources may hold no kernel, since a library that it links does. */
  mayLackKernels?: boolean;
  /** The output is given this RUNPATH when it is published. */
  runpath?: string | undefined;
  /** If the last action leaves no file of its output's name, that is a glob in this folder, and `output` is a folder too. */
  globFolder?: string | undefined;
}

export interface Plan {
  root: string;
  /** Absolute: the folder of intermediate files. */
  folder: string;
  products: Product[];
  /** Small files to write before anything runs, keyed by path as `Planning.spell` gives it. */
  generated: Map<string, string>;
}

export interface PlanOptions {
  /** Empty for all. */
  targets: readonly string[];
  folder: string;
  env: Environment;
  /** Without it, no sources are merged. */
  merging?: { buildLog: BuildLog; cores: number };
  /** Use absolute paths, for exported build files that run from another folder and without Kiln. */
  absolute?: boolean;
  /** Planning for a clean: embedded files need not exist, since the build may have deleted them. */
  cleaning?: boolean;
  /** It is put before every compiler of a CMake project. */
  launcher?: string | undefined;
}

/** What every part of planning needs. */
export interface Planning extends Omit<Plan, 'products'> {
  options: PlanOptions;
  toolchains: Toolchains;
  /** That of the variant that is being planned. */
  env?: Action['env'];
  /** A path as it appears in commands: relative to the root if it is inside, unless the plan uses absolute paths. */
  spell(file: string): string;
  /** The path, in that form, of an intermediate file whose name includes a digest of `identity`. */
  intermediate(name: string, identity: unknown, ending?: string): string;
}

/** The subfolder of the plan's folder that holds objects and generated files. Cleaning removes it, so its name is Kiln's own. */
export const PARTS = 'kiln-parts';
