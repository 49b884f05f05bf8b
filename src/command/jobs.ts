// Reads the output of `-###`, which gcc and clang print alike: one job a line, after a space.
import path from 'node:path';
import { quotedWords } from './words.ts';

export interface Jobs {
  family: 'clang' | 'gcc' | undefined;
  /** The compiler's major version. */
  release: number | undefined;
  jobs: string[][];
  /** The driver's own warnings, and those of hipcc. */
  notices: string;
  /** The assembly text that embeds a linked HIP bundle, if the driver was asked to show it. */
  embedder: string;
  /** The files that clang took more options from. */
  configurations: string[];
  /** Every line was recognised. */
  familiar: boolean;
}

const BANNER =
  /^((\S.*)?clang version \d|Target: |Thread model: |InstalledDir: |Build config: |(\w+ )?[Cc]onfiguration file( directory)?: | \(in-process\)$)/;

export function parseJobs(text: string): Jobs {
  const family = /clang version \d/.test(text) ? 'clang' : /^COLLECT_GCC_OPTIONS=/m.test(text) ? 'gcc' : undefined;
  const release = Number(/(?:^\S*gcc\S* \S+|clang version) (\d+)\./m.exec(text)?.[1]) || undefined;
  const parsed: Jobs = { family, release, jobs: [], notices: '', embedder: '', configurations: [], familiar: true };
  let hasBanner = false;
  for (const line of text.split(/(?<=\n)/)) {
    parsed.configurations.push(...(/^Configuration file: (.+)/.exec(line)?.slice(1) ?? []));
    hasBanner ||= BANNER.test(line.trimEnd());
    if (BANNER.test(line.trimEnd()) || line === '') continue;
    if (/^ \S/.test(line)) parsed.jobs.push(quotedWords(line.replace(/ \|\n?$/, '')));
    else if (
      /^#\s+HIP Object Generator/.test(line) ||
      (parsed.embedder && parsed.jobs.length === 0 && /^(#| {2}\.|__hip)/.test(line))
    )
      parsed.embedder += line;
    else if (/\b(warning|note|remark): /.test(line) || (!hasBanner && /^(Warning: [^#]*|\n)$/.test(line)))
      parsed.notices += line;
    else parsed.familiar = false;
  }
  return parsed;
}

export function isClangFrontEnd(job: readonly string[]): boolean {
  return job[1] === '-cc1';
}

export function isGccFrontEnd(job: readonly string[]): boolean {
  return /^cc1(plus)?$/.test(path.basename(job[0] ?? ''));
}

/** A link for the host, as opposed to lld making a GPU code object. */
export function isHostLink(job: readonly string[], previous: readonly string[] | undefined): boolean {
  const tool = path.basename(job[0] ?? '');
  if (tool.startsWith('clang-linker-wrapper')) return !job.some((arg) => arg === '--emit-fatbin-only');
  if (!/(^|-)(collect2|ld(\.\w+)?|lld|mold)(-\d+)?$/.test(tool)) return false;
  const forGpu = job.some((arg) => /^(-plugin-opt=mcpu=gfx|elf64_amdgpu$)/.test(arg));
  return !forGpu && !previous?.some((arg, at) => /^amd(gcn|gpu)/.test(arg) && previous[at - 1] === '-triple');
}
