// KILN_VERIFY: after a hit or a partial hit, runs the plain compiler and compares.

import fs from 'node:fs';
import { digestOf } from '../base/digest.ts';
import { under } from '../base/files.ts';
import { meaningOf, renameSymbol } from '../binary/object-file.ts';
import { revoke } from '../drivers/nvcc/toolkit.ts';
import { LINKS } from '../engine/call.ts';
import { restoreGivenNames } from '../engine/given-names.ts';
import { tryStoring } from '../engine/results.ts';
import { Session } from '../engine/session.ts';
import type { Context } from '../engine/types.ts';
import type { Built, WholeResult } from '../engine/whole-result.ts';
import { INPUT_CHANGED, USES_CLOCK } from '../inputs/observe.ts';

/** A result whose outputs are in place. */
interface Delivered extends Pick<WholeResult, 'pin' | 'stdout' | 'stderr'> {
  /** Kiln may have written its paths or times. */
  mayBeRewritten: boolean;
  /** Paths are absolute. */
  outputs: { path: string; isText: boolean }[];
}

/** Where a dependency file breaks its lines depends on how long the paths are. */
const unbroken = (rules: string): string => rules.replace(/(\s|\\\n)+/g, ' ');

/** A digest for each part of each output. Of the messages only their presence counts, since they may name temporary files. */
async function digestsOf({ outputs, mayBeRewritten, stdout, stderr }: Delivered): Promise<Map<string, string>> {
  const { comparable, pathsInDebugInfo } = await import('../binary/rewrite/output.ts');
  const parts = new Map([['their messages', String(stderr !== '')]]);
  if (outputs.length === 0) parts.set('what they print', unbroken(stdout));
  for (const { path: file, isText } of outputs) {
    const text = (): string => unbroken(fs.readFileSync(file, 'latin1'));
    if (mayBeRewritten && !isText)
      parts.set(`${file} (its sources' paths)`, digestOf(await pathsInDebugInfo(fs.readFileSync(file))));
    for (const [name, content] of isText ? [['content', Buffer.from(text())] as const] : meaningOf(file)) {
      const compared = mayBeRewritten ? await comparable(content) : content;
      parts.set(`${file} (${name})`, digestOf(`${parts.get(`${file} (${name})`)}${digestOf(compared)}`));
    }
  }
  return parts;
}

function differences(a: Map<string, string>, b: Map<string, string>): string[] {
  return [...new Set([...a.keys(), ...b.keys()])].filter((name) => a.get(name) !== b.get(name));
}

/**
 * Describes how the result differs from the plain compiler's, which is left in its place.
 * Parts that differ between two plain runs, as under -G, prove nothing and are passed over.
 */
async function compare(
  context: Context,
  argv: string[],
  result: Delivered,
  sources: string[],
): Promise<string | undefined> {
  const { env, cwd, renamings } = context.request;
  const { pin, outputs } = result;
  const session = new Session(context);
  const plain = async (): Promise<Map<string, string> | undefined> => {
    const writes = outputs.map(({ path }) => path);
    const step = { name: 'verify', argv: [...argv, ...(pin?.args ?? [])], env, writes, mayFail: true };
    const { status, stdout, stderr } = await session.run(step);
    if (status !== 0) return undefined;
    for (const { path, isText } of outputs) {
      if (isText && renamings) restoreGivenNames(path, renamings);
      for (const [from, to] of (!isText && pin?.renamed) || []) renameSymbol(path, from, to);
    }
    return digestsOf({ ...result, stdout, stderr });
  };
  try {
    const cached = await digestsOf(result);
    const first = await plain();
    if (!first) return 'the plain compiler fails';
    if (differences(cached, first).length === 0) return undefined;
    const second = (await plain()) ?? first;
    const unrepeatable = new Set(differences(first, second));
    // Under LTO, gcc gives its sections new names in every run.
    const hasRandomNames = [...first.keys()].some((name) => !second.has(name));
    const different = differences(cached, first).filter(
      (name) => !unrepeatable.has(name) && (first.has(name) || !hasRandomNames),
    );
    // The unit id of another checkout cannot be asked for, nor can the ids of several units.
    const foreignId =
      pin?.source !== undefined && !sources.some((source) => fs.realpathSync(under(cwd, source)) === pin.source);
    const hasOtherId = foreignId || (pin !== undefined && pin.args.length > 0 && sources.length > 1);
    if (different.length > 0 && !hasOtherId) return `they differ in ${different.slice(0, 3).join(', ')}`;
    context.engine.counters.add('hits that could not be verified');
    return undefined;
  } finally {
    await session.close();
  }
}

/** A difference may be the toolkit's, so its front ends are split and parked no more. */
async function compareOrRevoke(
  context: Context,
  argv: string[],
  result: Delivered,
  sources: string[],
): Promise<string | undefined> {
  const difference = await compare(context, argv, result, sources);
  const toolkit = result.pin?.toolkit;
  if (difference && toolkit) await tryStoring(context.engine, () => revoke(context.engine.store, toolkit));
  return difference;
}

export function verifyHit(
  context: Context,
  argv: string[],
  stored: WholeResult,
  sources: string[],
): Promise<string | undefined> {
  const outputs = stored.outputs.map(({ path, isText }) => ({ path: context.resolver.locate(path), isText }));
  const stdout = context.resolver.roots.bytes.expand(stored.stdout);
  return compareOrRevoke(
    context,
    argv,
    { ...stored, outputs, stdout, mayBeRewritten: Boolean(stored.placement) },
    sources,
  );
}

export async function verifyBuilt(
  context: Context,
  argv: string[],
  built: Built,
  sources: string[],
): Promise<string | undefined> {
  // A second run would rightly differ, or Kiln keeps no output to compare.
  if ([INPUT_CHANGED, USES_CLOCK, LINKS].includes(built.uncacheableReason ?? '')) {
    context.engine.counters.add('hits that could not be verified');
    return undefined;
  }
  const outputs = built.outputs.map(({ path, content }) => ({ path, isText: Buffer.isBuffer(content) }));
  return compareOrRevoke(
    context,
    argv,
    { ...built, pin: built.pin, outputs, mayBeRewritten: Boolean(built.stamps?.length) },
    sources,
  );
}
