// The id that keeps the internal names of translation units apart: nvcc's module id, clang's `-cuid`.
//
// An id that survives edits lets steps be reused, so a unit first gets one from its paths. But one source may be built
// twice, with another `config.h`, and linked with itself. The global symbols that are named after its id must then differ.
import path from 'node:path';
import { type Digest, digestOfRecord } from '../base/digest.ts';
import { isInside } from '../base/files.ts';
import { asBytes, type RootName, type Roots } from '../base/roots.ts';
import { strongSymbols } from '../binary/object-file.ts';
import type { Layout } from '../command/layout.ts';
import { recall, remember } from '../engine/memo.ts';
import type { Session } from '../engine/session.ts';
import type { CompilerCall } from './nodes.ts';

/** Symbols that are named after the unit id, and so prove nothing about what else the unit defines. */
const OF_THE_UNIT = /^__(hip_(cuid|fatbin|gpubin)|fatbinwrap|cuda)|\.(static|intern|anon)\./;

export const ownSymbols = (object: string): string[] => strongSymbols(object).filter((name) => !OF_THE_UNIT.test(name));

/** An object that defines a symbol is never in one link with a copy of itself, so the copy may keep its unit id. */
export const cannotBeLinkedTwice = (object: string): boolean => ownSymbols(object).length > 0;

/** Only a hash of a pinned id reaches the output, so no search finds a root in it. */
export const rootsInUnitId = (roots: Roots, args: readonly string[]): RootName[] =>
  roots.within(asBytes(args.filter((arg) => arg.startsWith('-cuid=')).join(' ')));

/**
 * Differs between any two units of one build, and is the same in every checkout of a named project.
 * `files` are the unit's source and output.
 */
export function unitIdentity({ layout }: CompilerCall, files: string[], options: string[] = []): Digest {
  const name = layout.projectName();
  const words = [...files.map((file) => path.resolve(layout.folder, file)), ...options];
  return digestOfRecord([name, name ? words.map((word) => layout.marked.text.mask(word)) : words]);
}

export function buildFolderName({ marked }: Layout): string {
  const [project = '', build = project] = [marked.folder('B'), marked.folder('W')];
  return isInside(project, build) ? path.relative(project, build) : path.basename(build);
}

/** Stands for a command in its build folder. It is the same in every checkout that has a build folder of that name. */
export const placeOf = (layout: Layout, words: readonly string[]): Digest =>
  digestOfRecord([buildFolderName(layout), words.map((word) => layout.marked.text.mask(word))]);

/** Differs between two builds of a unit that differ in their command, their build folder or the tokens of any pass. */
export const buildIdentity = ({ conditionalInputs }: Session, unit: string, tokens: readonly Digest[]): Digest =>
  digestOfRecord([conditionalInputs.place, unit, tokens]);

/**
 * Compiles with the id from the unit's paths and, if `mayClash` says that this is not enough, again with the id from its
 * `buildIdentity`. The store remembers the answer, so that the unit's next edit is compiled once. A failure has no answer.
 */
export async function withLinkableId<Result>(
  session: Session,
  unit: Digest,
  compile: (followsText: boolean) => Promise<Result>,
  mayClash: (result: Result) => boolean | undefined,
): Promise<Result> {
  const key = digestOfRecord(['unit id follows the text', unit]);
  const followsText = (await recall<boolean>(session, key))?.result ?? false;
  const result = await compile(followsText);
  if ((mayClash(result) ?? followsText) === followsText) return result;
  await remember(session, key, new Map(), !followsText);
  return followsText ? result : compile(true);
}
