// A build's plan, as plain data. Commands run in the manifest's folder, and spell their paths from there.
import type { ReleaseRules } from '../binary/rules.ts';
import type { BuildStep } from './api.ts';
import type { Toolchains } from './toolchains.ts';
import type { Variant } from './variants.ts';

export interface Action {
  kind: BuildStep['kind'];
  label: string;
  /** Empty for `embed`, which Kiln does itself. */
  argv: string[];
  inputs: string[];
  output: string;
}

export interface Unit {
  action: Action;
  /** For a merged unit: the compiles of its files, should it fail. */
  separately?: Action[];
}

/** One output, and the way to it. */
export interface Product {
  variant: Variant;
  /** Absolute. */
  output: string;
  units: Unit[];
  /** Joins the units' outputs. Without it, the one unit makes the product. */
  combine?: ((objects: string[]) => Action) | undefined;
  /** Published before `combine` runs. */
  needs: Product[];
  rules: ReleaseRules;
  /** Its GPU sources may hold no kernel, since a library that it links does. */
  mayLackKernels?: boolean;
}

export interface Plan {
  root: string;
  /** Absolute: the folder of intermediate files. */
  folder: string;
  products: Product[];
  /** Small files to write before anything runs, by their spelled paths. */
  generated: Map<string, string>;
}

/** What every part of planning needs. */
export interface Planning extends Omit<Plan, 'products'> {
  toolchains: Toolchains;
  /** A path as commands give it. */
  spell(file: string): string;
  /** The spelled path of an intermediate file, named after `identity`. */
  intermediate(name: string, identity: unknown, ending?: string): string;
}

/** The subfolder of the plan's folder that holds objects and generated files. Cleaning removes it, so its name is Kiln's own. */
export const PARTS = 'kiln-parts';
