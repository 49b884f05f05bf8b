// nvcc's dependency file: the one step of its plan that it does itself.

import path from 'node:path';
import type { Environment } from '../../base/files.ts';
import { asBytes } from '../../base/roots.ts';
import { parseOptions } from '../../command/option-table.ts';
import { expandResponseFiles, quotedWords } from '../../command/words.ts';
import type { Header } from '../../cxx/pieces.ts';
import { Unsplittable } from '../../engine/bypass.ts';
import type { NvccCommand } from './plan.ts';

/** The arguments that nvcc acts on. A word that it only passes to another tool is left empty, but for one to its front ends. */
export function ownOptions(args: readonly string[], env: Environment, cwd: string): string[] {
  const fromEnv = (name: string): string[] => expandResponseFiles(quotedWords(env[name] ?? ''), cwd);
  const all = [...fromEnv('NVCC_PREPEND_FLAGS'), ...args, ...fromEnv('NVCC_APPEND_FLAGS')];
  return parseOptions(all).flatMap(({ kind, words }) => {
    if (kind !== 'forwarded' || !words[1]) return words;
    return words[0] === '-Xcudafe' ? words.join('=') : [words[0], ''];
  });
}

/** The last value of an option, by its spellings in the option table. nvcc takes no value without a space or `=`. */
export function optionValue(options: readonly string[], names: readonly string[]): string | undefined {
  return parseOptions(options).findLast(
    ({ spelling, value, words }) => names.includes(spelling) && words[0] !== spelling + value,
  )?.value;
}

const isAmong = (options: readonly string[], names: string[]): boolean => names.some((name) => options.includes(name));
const ALL_HEADERS = ['-MD', '--generate-dependencies-with-compile'];
const OWN_HEADERS = ['-MMD', '--generate-nonsystem-dependencies-with-compile'];

/** The rule's target, if the user has named one. */
export const givenTarget = (options: readonly string[]): string | undefined =>
  optionValue(options, ['-MT', '--dependency-target-name']);

/** The source that a plan's dependency file is for. Throws `Unsplittable` if Kiln cannot write that file. */
export function depfileSource(options: readonly string[], commands: readonly NvccCommand[]): string {
  const hasFolder = optionValue(options, ['-odir', '--output-directory']) !== undefined;
  if (hasFolder || isAmong(options, ALL_HEADERS) === isAmong(options, OWN_HEADERS))
    throw new Unsplittable('the call has -MD together with -odir or -MMD');
  const passes = commands.filter(({ role }) => role === 'preprocess');
  const [source, another] = new Set(passes.map(({ argv }) => argv[argv.lastIndexOf('-o') - 1] ?? ''));
  if (source === undefined || another !== undefined) throw new Unsplittable('the call has several dependency files');
  return source;
}

export function formatDepfile(options: readonly string[], source: string, headers: Iterable<Header>): Buffer {
  const has = (...names: string[]): boolean => isAmong(options, names);
  const all = has(...ALL_HEADERS);
  const target =
    givenTarget(options) ?? optionValue(options, ['-o', '--output-file']) ?? `${path.parse(source).name}.o`;
  const listed = [...headers].filter(({ system }) => all || !system).map(({ file }) => file);
  const files = [...new Set([asBytes(source), ...listed])].map((file) => file.replaceAll(' ', '\\ '));
  const phony = has('-MP', '--generate-dependency-targets') ? files.slice(1).map((file) => `\n${file}:\n`) : [];
  return Buffer.from(`${asBytes(target)} : ${files.join(' \\\n    ')}\n${phony.join('')}`, 'latin1');
}
