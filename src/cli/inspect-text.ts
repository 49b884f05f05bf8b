// The tables of `kiln inspect`.
import { memoized } from '../base/memoize.ts';
import { formatSize } from '../base/units.ts';
import { type Difference, RESOURCES, type Resources } from '../binary/diff.ts';
import { compareTargets } from '../binary/inspect.ts';
import type { FileReport, ImageReport, UnitReport, Unreadable } from '../binary/model.ts';
import { plural, printable, table } from './print.ts';

const HEADINGS: Record<keyof Resources, string> = {
  registers: 'registers',
  scalarRegisters: 'scalar',
  spills: 'spills',
  sharedBytes: 'shared',
  scratchBytes: 'scratch',
};
const MARKS = { added: '+', removed: '-', changed: '~' };
const LISTED_UNITS = 8;
const LISTED_GROUPS = 12;

export function fileLines(file: FileReport): string[] {
  const absence = file.externalDeviceCode ? 'device code held elsewhere, in .kpack files' : 'no device code';
  const content = file.units.length > 0 ? plural(file.units.length, 'unit') : absence;
  const facts = [
    ['needs', file.needed?.join(', ')],
    ['RUNPATH', file.runpath],
    ['RPATH', file.rpath],
    ['stack', file.executableStack ? 'executable' : undefined],
  ].filter((row): row is string[] => Boolean(row[1]));
  return [
    `${file.path}: ${file.type.replace('-', ' ')}, ${formatSize(file.size)}, ${content}`,
    ...architectureLines(file),
    ...unitLines(file.units),
    ...table('ll', facts),
    ...file.units.flatMap(kernelLines),
  ];
}

function architectureLines({ architectures, units }: FileReport): string[] {
  if (architectures.length === 0) return [];
  const kinds = new Map<string, Set<string>>();
  for (const image of units.flatMap((unit) => unit.images))
    memoized(kinds, image.target, () => new Set<string>()).add(describeKind(image));
  const rows = architectures.map(({ target, units: count, size, unpackedSize }) => {
    const described = [...(kinds.get(target) ?? [])].join(', ');
    return [target, `${count}/${units.length}`, formatSize(size), formatSize(unpackedSize), described];
  });
  return table('lrrrl', [['ARCHITECTURE', 'UNITS', 'SIZE', 'UNPACKED', 'KIND'], ...rows]);
}

function describeKind({ kind, relocatable, compression, builtFor }: ImageReport): string {
  const remarks = [compression, relocatable && 'relocatable', builtFor && `really ${builtFor}`].filter(Boolean);
  return remarks.length > 0 ? `${kind} (${remarks.join(', ')})` : kind;
}

/** Says which units have which targets, when they do not all have the same. */
function unitLines(units: readonly UnitReport[]): string[] {
  const groups = new Map<string, string[]>();
  for (const { images, index } of units) {
    const targets = [...new Set(images.map((image) => image.target))].sort(compareTargets).join(', ') || 'nothing';
    memoized(groups, targets, (): string[] => []).push(String(index));
  }
  if (groups.size < 2) return [];
  const lines = [...groups].slice(0, LISTED_GROUPS).map(([targets, group]) => {
    const more = group.length > LISTED_UNITS ? ` and ${group.length - LISTED_UNITS} more` : '';
    return `  unit${group.length > 1 ? 's' : ''} ${group.slice(0, LISTED_UNITS).join(', ')}${more}: ${targets}`;
  });
  const hidden = groups.size - lines.length;
  return hidden > 0 ? [...lines, `  and ${plural(hidden, 'more set')} of targets; --json lists every unit`] : lines;
}

function kernelLines({ images, index, sourceName }: UnitReport): string[] {
  const kernels = images.flatMap(({ target, kernels = [] }) => kernels.map((kernel) => ({ target, ...kernel })));
  if (kernels.length === 0) return [];
  const columns = RESOURCES.filter((resource) => kernels.some((kernel) => kernel[resource] !== undefined));
  const heading = ['TARGET', ...columns.map((column) => HEADINGS[column].toUpperCase()), 'KERNEL'];
  const rows = kernels.map((kernel) => [kernel.target, ...columns.map((it) => `${kernel[it] ?? '-'}`), kernel.name]);
  const title = `  unit ${index}${sourceName ? ` (${sourceName})` : ''}`;
  return ['', title, ...table(`l${'r'.repeat(columns.length)}l`, [heading, ...rows])];
}

export function differenceLines({ architectures, kernels }: Difference): string[] {
  if (architectures.length === 0 && kernels.length === 0) return ['No change in architectures, kernels or resources.'];
  const architectureRows = architectures.map(({ change, target, old, new: now }) => {
    const sides = [old, now].filter((side) => side !== undefined);
    return [MARKS[change], target, sides.map(({ units, size }) => `${plural(units, 'unit')}, ${size} B`).join(' -> ')];
  });
  const kernelRows = kernels.map(({ change, target, name, old, new: now }) => {
    const figures = RESOURCES.filter((it) => old?.[it] !== now?.[it]).map((it) => {
      const values = [old, now].filter((side) => side !== undefined).map((side) => side[it] ?? '?');
      return `${HEADINGS[it]} ${values.join(' -> ')}`;
    });
    return [MARKS[change], target, figures.length > 0 ? `${name}: ${figures.join(', ')}` : name];
  });
  const part = (title: string, rows: string[][]) => (rows.length > 0 ? [title, ...table('lll', rows)] : []);
  return [...part('Architectures', architectureRows), ...part('Kernels', kernelRows)];
}

export function reportUnreadable(errors: readonly Unreadable[]): void {
  for (const { message } of errors) console.error(`kiln: ${printable(message)}`);
  if (errors.length > 0) process.exitCode = 2;
}
