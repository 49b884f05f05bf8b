// Finds a target's sources and their languages.
import path from 'node:path';
import { statOf } from '../base/files.ts';
import type { Platform } from './architectures.ts';
import { Mistake } from './mistake.ts';
import { PARTS } from './model.ts';
import { keysOf, type Variant } from './variants.ts';

export type Language = Platform | 'opencl' | 'c' | 'c++';

export interface Source {
  /** Absolute. */
  file: string;
  language: Language;
}

const CPP = ['.cpp', '.cc', '.cxx', '.c++', '.C'];
const LANGUAGES = new Map<string, Language>([
  ['.cu', 'cuda'],
  ['.hip', 'hip'],
  ['.cl', 'opencl'],
  ['.c', 'c'],
  ...CPP.map((ending) => [ending, 'c++'] as const),
]);

export function isGpuLanguage(language: Language): boolean {
  return language !== 'c' && language !== 'c++';
}

async function matches(pattern: string, root: string): Promise<string[]> {
  const literal = path.resolve(root, pattern);
  // A file's own name may hold brackets.
  if (statOf(literal)?.isFile()) return [literal];
  const { globSync } = await import('tinyglobby');
  return globSync(pattern, { cwd: root, absolute: true, expandDirectories: false }).sort();
}

function languageOf(file: string, { target }: Variant, platform: Platform | undefined): Language | undefined {
  const language = LANGUAGES.get(path.extname(file));
  if (language === 'c++') return target.language ?? (target.kind === 'code-objects' ? platform : language);
  return language === 'cuda' && platform === 'hip' ? 'hip' : language;
}

function problemWith(language: Language, { target }: Variant, platform: Platform | undefined): string | undefined {
  const deviceOnly = target.kind === 'code-objects';
  if (!isGpuLanguage(language)) return deviceOnly ? 'has no device code; leave it out' : undefined;
  if (language === 'opencl' && !deviceOnly) return 'is OpenCL, which has no host code; use kind = "code-objects"';
  const [needed, example] = language === 'cuda' ? ['cuda', 'sm_90'] : ['hip', 'gfx942'];
  if (platform === needed) return undefined;
  return `needs ${needed === 'cuda' ? 'NVIDIA' : 'AMD'} architectures; set them, as in archs = ["${example}"]`;
}

export async function sourcesOf(variant: Variant, platform: Platform | undefined, root: string): Promise<Source[]> {
  const found = new Map<string, number>();
  const { sources = [] } = variant.target;
  // Also what Kiln generated for an export, or with another build folder.
  const isOwn = (file: string): boolean =>
    file.includes(`/${PARTS}/`) && path.relative(root, file).split('/').includes(PARTS);
  for (const [index, pattern] of sources.entries()) {
    const excludes = pattern.startsWith('!');
    const files = (await matches(pattern.slice(Number(excludes)), root)).filter((file) => !isOwn(file));
    const keys = keysOf(variant, 'sources', index);
    if (files.length === 0 && !excludes)
      throw new Mistake(keys, `"${pattern}" matches no file in ${root}; correct or remove it`);
    for (const file of files) excludes ? found.delete(file) : found.set(file, index);
  }
  if (sources.length > 0 && found.size === 0) {
    throw new Mistake(keysOf(variant, 'sources'), 'every file is excluded; remove a pattern that starts with !');
  }
  return [...found].map(([file, index]) => {
    const language = languageOf(file, variant, platform);
    const problem = language
      ? problemWith(language, variant, platform)
      : `is not a source; match only ${[...LANGUAGES.keys()].join(', ')}`;
    if (language && !problem) return { file, language };
    throw new Mistake(keysOf(variant, 'sources', index), `${path.relative(root, file)} ${problem}`);
  });
}
