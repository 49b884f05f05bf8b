// The command that links or archives a variant's objects.
import path from 'node:path';
import { architectureArgs, architecturesOf, platformOf } from './architectures.ts';
import { hostCompilerArgs, sanitizerArgs, sanitizesDevice } from './compile-command.ts';
import { shellSafe, throughNvcc } from './driver-shell.ts';
import type { Action, Planning } from './model.ts';
import { keysOf, type Variant } from './variants.ts';

/** The variants that this one links, transitively except through shared libraries, each before its dependencies. */
export function linkedBy(variant: Variant): Variant[] {
  const order = new Set<Variant>();
  const visit = (linked: Variant): void => {
    if (order.has(linked)) return;
    if (linked.target.kind !== 'shared') linked.links.toReversed().forEach(visit);
    order.add(linked);
  };
  variant.links.toReversed().forEach(visit);
  return [...order].reverse();
}

const isShared = ({ target }: Variant): boolean => target.kind === 'shared';

/** By default, the RUNPATH holds the folder of each linked shared target, relative to $ORIGIN. */
function runpathOf({ root }: Planning, variant: Variant): string {
  const folderOf = ({ target }: Variant): string => path.dirname(path.resolve(root, target.output ?? ''));
  const folders = linkedBy(variant)
    .filter(isShared)
    .map((library) => ['$ORIGIN', path.relative(folderOf(variant), folderOf(library))].filter(Boolean).join('/'));
  return variant.target.runpath ?? [...new Set(folders)].join(':');
}

function libraryArgs({ spell }: Planning, variant: Variant, parts: Variant[]): string[] {
  const isHip = parts.some((part) => platformOf(architecturesOf(part)) === 'hip');
  const rdc = parts.some(({ target }) => target.rdc);
  const byPath = (file: string): string[] => {
    // nvcc refuses a file whose ending it does not know, such as .so.1.
    if (!/\.[ao]$/.test(file)) return [`-L${spell(path.dirname(file))}`, `-l:${path.basename(file)}`];
    // hipcc unpacks any argument that ends in .a, in a folder whose random name keeps the link out of the
    // cache. Only relocatable device code needs that.
    const hidden = isHip && !rdc && file.endsWith('.a') && !spell(file).includes(',');
    return [hidden ? `-Wl,--start-group,${spell(file)},--end-group` : spell(file)];
  };
  return [
    ...linkedBy(variant).flatMap(({ target }) => byPath(target.output ?? '')),
    ...parts.flatMap(({ target }) => (target.lib_dirs ?? []).map((folder) => `-L${spell(folder)}`)),
    ...parts.flatMap(({ target }) =>
      (target.libs ?? []).flatMap((name) => (/\/|\.(a|o|so[.\d]*)$/.test(name) ? byPath(name) : [`-l${name}`])),
    ),
  ];
}

/** `args` are files, and -L and -l options. */
function checkForShell({ root, toolchains }: Planning, parts: Variant[], args: string[]): void {
  const gpu = parts.find(({ target }) => target.archs?.length);
  if (!gpu) return;
  const keys = keysOf(parts[0] as Variant);
  for (const arg of args) {
    if (platformOf(architecturesOf(gpu)) === 'hip') {
      const unpacked = arg.endsWith('.a') && !arg.startsWith('-') && toolchains.rocm(gpu).args.length === 0;
      if (unpacked) shellSafe('hipcc archive', path.resolve(root, arg), keys);
    } else if (arg.startsWith('-L')) shellSafe('nvcc folder', arg.slice(2), keys);
    else if (arg.startsWith('-l')) shellSafe('nvcc library', arg.replace(/^-l:?/, ''), keys);
    else shellSafe('nvcc file', arg, keys);
  }
}

/** The link driver with its leading arguments, and the arguments that follow the libraries. */
function driverOf(planning: Planning, parts: Variant[], linker: string[]): { first: string[]; last: string[] } {
  const { toolchains } = planning;
  const [variant] = parts as [Variant];
  const gpu = parts.find(({ target }) => target.archs?.length);
  const archs = gpu ? architecturesOf(gpu) : [];
  const rdc = parts.some(({ target }) => target.rdc);
  const sanitizers = [...new Set(parts.flatMap(sanitizerArgs))];
  if (gpu && platformOf(archs) === 'cuda') {
    // nvcc's shell would expand $ORIGIN, so the linker reads its options from a file.
    const file = planning.intermediate('linker', linker, '.rsp');
    planning.generated.set(file, linker.map((arg) => `"${arg.replace(/["\\]/g, '\\$&')}"\n`).join(''));
    const device = rdc ? ['-rdc=true', '-Xcompiler=-fPIC'] : ['--no-device-link'];
    const first = [toolchains.nvcc(gpu), ...hostCompilerArgs(planning, gpu), ...architectureArgs(archs), ...device];
    return { first: [...first, ...throughNvcc([...sanitizers, `-Wl,@${file}`])], last: [] };
  }
  const common = [...sanitizers, ...linker.flatMap((arg) => ['-Xlinker', arg])];
  if (!gpu) return { first: [toolchains.host(variant), ...common], last: [] };
  const { compiler, args, root } = toolchains.rocm(gpu);
  const isHipcc = args.length === 0;
  // Without architectures, hipcc asks the machine for its GPUs.
  const device = [...(rdc ? ['-fgpu-rdc', '--hip-link'] : []), ...(rdc || isHipcc ? architectureArgs(archs) : [])];
  const runtime = sanitizesDevice(gpu, archs) ? ['-shared-libasan'] : [];
  const first = [compiler, ...(rdc ? args : []), ...device, ...runtime, ...common];
  return { first, last: isHipcc ? [] : [`-L${root}/lib`, '-lamdhip64'] };
}

export function combinerFor(planning: Planning, variant: Variant): (objects: string[]) => Action {
  const { toolchains, spell } = planning;
  const { kind, output: published = '', link_flags = [] } = variant.target;
  const label = spell(published);
  const output = planning.intermediate(path.basename(label), label, '.out');
  const combining = (kind: Action['kind'], start: string[], end: string[] = []) => {
    return (inputs: string[]): Action => ({ kind, label, argv: [...start, ...inputs, ...end], inputs, output });
  };
  // D makes the archive deterministic: no dates or owners.
  if (kind === 'static') return combining('archive', [toolchains.tool(variant, 'ar'), 'qcsD', output]);
  if (kind === 'object') return combining('link', [toolchains.host(variant), '-r', '-nostdlib', '-o', output]);

  const parts = [variant, ...linkedBy(variant).filter((linked) => !isShared(linked))];
  const runpath = runpathOf(planning, variant);
  const linker = ['-znoexecstack'];
  if (kind === 'shared') linker.push(`-soname=${path.basename(label)}`);
  if (runpath) linker.push('--enable-new-dtags', `-rpath=${runpath}`);
  // Linker relaxation would turn a reference through the GOT into one that reaches only 2 GB.
  if (parts.some(({ target }) => target.embed?.length)) linker.push('--no-relax');
  const { first, last } = driverOf(planning, parts, linker);
  const start = [...first, ...(kind === 'shared' ? ['-shared'] : []), '-o', output];
  const libraries = libraryArgs(planning, variant, parts);
  checkForShell(planning, parts, [output, ...libraries]);
  return combining('link', start, [...libraries, ...last, ...link_flags]);
}
