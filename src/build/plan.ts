// From a manifest to a plan. Every fault that can be known beforehand is found here, and nothing is written.
import path from 'node:path';
import { digestOfRecord } from '../base/digest.ts';
import { InputError } from '../base/errors.ts';
import { isInside, statOf } from '../base/files.ts';
import { memoized } from '../base/memoize.ts';
import { architecturesOf, codeObjectName, platformOf } from './architectures.ts';
import { cmakeProducts } from './cmake.ts';
import { compileAction, recipeFor } from './compile-command.ts';
import { shellSafe } from './driver-shell.ts';
import { symbolOf } from './embed.ts';
import { KEPT } from './kept-data.ts';
import { combinerFor, linkedBy } from './link-command.ts';
import type { Loaded } from './manifest.ts';
import { type Compile, Merger } from './merge.ts';
import { explainingMistakes, Mistake, suggestion } from './mistake.ts';
import { PARTS, type Plan, type Planning, type PlanOptions, type Product, type Unit } from './model.ts';
import { rulesOf } from './rules.ts';
import { isGpuLanguage, type Language, type Source, sourcesOf } from './sources.ts';
import { Toolchains } from './toolchains.ts';
import { Claims, expandTargets, inBuildOrder, keysOf, type Variant } from './variants.ts';

function planningFor(root: string, options: PlanOptions): Planning {
  const { folder, env, absolute } = options;
  const spell = (file: string): string => {
    const full = path.resolve(root, file);
    if (absolute || !isInside(root, full)) return full;
    // A name must not read as an option or a response file.
    return (full.slice(root === '/' ? 1 : root.length + 1) || '.').replace(/^[-@]/, './$&');
  };
  const parts = spell(`${folder}/${PARTS}`);
  const intermediate = (name: string, identity: unknown, ending = ''): string =>
    `${parts}/${name.replace(/[^\w-]+/g, '_').slice(0, 60)}-${digestOfRecord(identity).slice(0, 16)}${ending}`;
  return { root, folder, options, generated: new Map(), toolchains: new Toolchains(env, root), spell, intermediate };
}

/** A target's `env` counts in finding its compilers, and in the names of its intermediate files. */
function planningOf(planning: Planning, { target }: Variant): Planning {
  const entries = Object.entries(target.env ?? {}).map(([name, value]) => [name, String(value)]);
  if (entries.length === 0) return planning;
  const env = Object.fromEntries(entries.sort());
  const toolchains = new Toolchains({ ...planning.options.env, ...env }, planning.root);
  const intermediate: Planning['intermediate'] = (name, identity, ending) =>
    planning.intermediate(name, [identity, env], ending);
  return { ...planning, env, toolchains, intermediate };
}

/** `byArchitecture`: other variants may compile the same files for other architectures. */
function compilesOf(planning: Planning, variant: Variant, sources: Source[], archs: string[], byArchitecture: boolean) {
  const makers = new Map<Language, Compile['of']>();
  const makerFor = (language: Language): Compile['of'] => {
    const recipe = recipeFor(planning, variant, language, archs);
    // Object names must not depend on where the toolchain is installed, or machines would share fewer results.
    const options = recipe.argv.slice(1).filter((arg) => !arg.startsWith('--rocm-'));
    const { compiler, device_libs, host_compiler } = variant.target;
    const identity = digestOfRecord([options, compiler, device_libs, host_compiler]);
    return (source) => compileAction(planning, recipe, source, [identity, byArchitecture ? recipe.architectures : []]);
  };
  return sources.map(({ file, language }): Compile => {
    const of = memoized(makers, language, () => makerFor(language));
    const action = of(file);
    if (platformOf(archs) === 'cuda') {
      const keys = keysOf(variant, 'sources');
      for (const name of [action.label, action.output]) shellSafe('nvcc file', name, keys);
      shellSafe('nvcc real path', file, keys);
    }
    return { action, language, of };
  });
}

/** `deleted` are the files that any target deletes. */
function embedUnits(planning: Planning, variant: Variant, deleted: Set<string>): Unit[] {
  const { root, folder, options, spell, intermediate } = planning;
  const symbols = new Map<string, string>();
  return (variant.target.embed ?? []).map((file, index) => {
    const keys = keysOf(variant, 'embed', index);
    const label = spell(file);
    const isDeleted = deleted.has(path.resolve(root, file));
    const isKept = isDeleted && !options.absolute;
    const part = intermediate(path.basename(file), ['embed', label], '.o');
    const output = isKept ? spell(`${folder}/${KEPT}/${path.basename(part)}`) : part;
    const isThere = [file, ...(isKept ? [output] : [])].some((one) => statOf(path.resolve(root, one))?.isFile());
    if (!options.cleaning && !isThere)
      throw new Mistake(keys, `${file} is not a file; ${isDeleted ? 'generate it' : 'correct the path'}`);
    const symbol = symbolOf(file);
    const other = symbols.get(symbol);
    if (other) throw new Mistake(keys, `${other} and ${file} would both define ${symbol}_start; rename one`);
    symbols.set(symbol, file);
    return { action: { kind: 'embed', label, argv: [], inputs: [label], output, holdsKeptData: isKept || undefined } };
  });
}

function codeObjects(planning: Planning, variant: Variant, sources: Source[]): Product[] {
  const { output = '', naming } = variant.target;
  return architecturesOf(variant).flatMap((arch) =>
    compilesOf(planning, variant, sources, [arch], true).flatMap(({ action }): Product[] => {
      const name = codeObjectName(path.parse(action.label).name, arch, naming === 'tensile');
      if (!name) return [];
      const units = [{ action: { ...action, label: `${action.label} for ${arch}` } }];
      const rules = rulesOf(variant, [arch]);
      return [{ variant, output: path.resolve(planning.root, output, name), units, needs: [], rules }];
    }),
  );
}

async function select(variants: Variant[], names: readonly string[], manifest: string): Promise<Variant[]> {
  const known = [...new Set(variants.map(({ name }) => name))];
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new InputError(`${manifest} has no target "${unknown}"${await suggestion(unknown, known)}`);
  return names.length === 0 ? variants : inBuildOrder(variants.filter(({ name }) => names.includes(name)));
}

function checkOutputs({ root, folder }: Planning, products: Product[]): void {
  const claims = new Claims(root);
  const actions = products.flatMap(({ units }) => units.map(({ action }) => action));
  const inputs = new Set(actions.flatMap(({ inputs }) => inputs.map((input) => path.resolve(root, input))));
  for (const { variant, output } of products.filter(({ globFolder }) => !globFolder)) {
    claims.add(variant, output);
    const problem =
      (inputs.has(output) && 'is an input of the build') ||
      (isInside(`${folder}/${PARTS}`, output) && 'is among the intermediate files') ||
      (statOf(output)?.isFile() === false && 'is not a regular file');
    if (problem) throw new Mistake(keysOf(variant, 'output'), `${output} ${problem}; choose another output`);
  }
}

async function planVariants(loaded: Loaded, options: PlanOptions): Promise<Plan> {
  const { root } = loaded;
  const all = expandTargets(loaded.targets, root);
  const lists = all.filter(({ target }) => target.kind !== 'code-objects').map((it) => architecturesOf(it).join());
  const byArchitecture = new Set(lists.filter(Boolean)).size > 1;
  const variants = await select(all, options.targets, loaded.origin.name);
  const planning = planningFor(root, options);
  const { folder, generated } = planning;
  const merger = options.merging && new Merger(planning, options.merging.buildLog, options.merging.cores);

  const products = new Map<Variant, Product[]>();
  const compiles = new Map<Variant, Compile[]>();
  for (const variant of variants) {
    const { kind } = variant.target;
    const archs = architecturesOf(variant);
    const sources = await sourcesOf(variant, platformOf(archs), root);
    const own = planningOf(planning, variant);
    if (kind === 'cmake') products.set(variant, cmakeProducts(own, variant));
    else if (kind === 'code-objects') products.set(variant, codeObjects(own, variant, sources));
    else compiles.set(variant, compilesOf(own, variant, sources, archs, byArchitecture));
    merger?.announce(variant, compiles.get(variant) ?? []);
  }
  const hasGpuCode = (variant: Variant): boolean =>
    (compiles.get(variant) ?? []).some((it) => isGpuLanguage(it.language));
  const embeddedBy = ({ target }: Variant): string[] => (target.embed ?? []).map((file) => path.resolve(root, file));
  const deleted = new Set(all.filter(({ target }) => target.delete_embedded).flatMap(embeddedBy));
  for (const [variant, own] of compiles) {
    const { kind, output = '' } = variant.target;
    const units = [
      ...(merger?.unitsOf(variant, own) ?? own.map(({ action }) => ({ action }))),
      ...embedUnits(planning, variant, deleted),
    ];
    const linked = kind === 'static' ? [] : linkedBy(variant);
    const alone = kind === 'object' && units.length === 1 && own.length <= 1;
    const parts = [variant, ...linked.filter(({ target }) => target.kind !== 'shared')];
    const holdsKeptData = parts.flatMap(embeddedBy).some((file) => deleted.has(file)) || undefined;
    const ofVariant = planningOf(planning, variant);
    const combine = alone ? undefined : combinerFor(ofVariant, variant);
    const product: Product = {
      variant,
      output: path.resolve(root, output),
      units,
      combine: combine && ((objects) => ({ ...combine(objects), env: ofVariant.env, holdsKeptData })),
      needs: linked.flatMap((it) => products.get(it) ?? []),
      rules: rulesOf(variant, [variant, ...linked].some(hasGpuCode) ? architecturesOf(variant) : []),
      mayLackKernels: linked.some(hasGpuCode),
    };
    products.set(variant, [product]);
  }
  const ordered = variants.flatMap((variant) => products.get(variant) ?? []);
  checkOutputs(planning, ordered);
  return { root, folder, generated, products: ordered };
}

export function makePlan(loaded: Loaded, options: PlanOptions): Promise<Plan> {
  return explainingMistakes(loaded.origin, () => planVariants(loaded, options));
}
