// When a stand-in gives what its source gives. docs/reuse.md has the argument.

import path from 'node:path';
import { ancestors, statOf, under } from '../../base/files.ts';
import { valuesOf } from '../../command/options.ts';
import { isCudaPass } from '../../drivers/hip/plan.ts';
import type { Preprocessed } from '../../drivers/preprocess.ts';
import type { Session } from '../../engine/session.ts';
import { contentIn } from '../../inputs/facts.ts';
import { searchPathOfClang } from '../../inputs/search-path.ts';
import type { Source } from './source.ts';

const CLANG = { oldest: 15, newest: 23, firstToMergeFolders: 19 };
/** Microsoft's mangling, for one, hashes the main file's name. */
const LISTED_TRIPLE = /-linux(-|$)|^amd(gcn|gpu)|^nvptx64-/;

const releaseOf = (job: readonly string[]): number =>
  Number(/\/clang\/(\d+)[\d.]*\/?$/.exec(valuesOf(job, '-resource-dir')[0] ?? '')?.[1]);

export function isListedJob(job: readonly string[]): boolean {
  const release = releaseOf(job);
  const triples = ['-triple', '-aux-triple'].flatMap((option) => valuesOf(job, option));
  const isListed =
    release >= CLANG.oldest && release <= CLANG.newest && triples.every((one) => LISTED_TRIPLE.test(one));
  // The host names the module of relocatable CUDA code after a hash of its source's path.
  return isListed && !job.includes('-include-pch') && !(isCudaPass(job) && job.includes('-fgpu-rdc'));
}

/**
 * An older clang takes the stand-in's folder, and those above it, for other folders than the real ones. That shows
 * in the names of headers, and in which search paths count as repeated.
 */
function reachesFolderByAnotherName(cwd: string, job: readonly string[], source: Source, headers: string[]): boolean {
  const idOf = (folder: string): string => {
    const stats = statOf(under(cwd, folder));
    return stats ? `${stats.dev} ${stats.ino}` : folder;
  };
  const own = path.dirname(source.path);
  const virtual = new Set([own, ...ancestors(own), ...ancestors(path.resolve(cwd, own))].map(idOf));
  const ofHeaders = headers.map((header) => path.dirname(header)).filter((folder) => folder !== own);
  return [...new Set([...searchPathOfClang(job), ...ofHeaders])].some((folder) => virtual.has(idOf(folder)));
}

/** Whether the pass was of this very version of the source, and its headers allow a stand-in. */
export function allowsStandIn(
  { resolver }: Session,
  job: readonly string[],
  source: Source,
  { notes, facts }: Preprocessed,
): boolean {
  const [content, ...ofHeaders] = notes.sources.map((file) => contentIn(facts, file));
  const includesItself = !notes.leading || ofHeaders.includes(content);
  if (!content?.startsWith(source.digest) || includesItself) return false;
  if (releaseOf(job) >= CLANG.firstToMergeFolders) return true;
  const headers = notes.sources.slice(1).map((file) => resolver.roots.text.expand(file));
  return !reachesFolderByAnotherName(resolver.cwd, job, source, headers);
}
