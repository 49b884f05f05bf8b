// KILN_VERIFY: after a hit, runs the plain compiler and compares.

import fs from 'node:fs';
import { digestOf } from '../base/digest.ts';
import { under } from '../base/files.ts';
import { withoutFileTimes } from '../binary/file-times.ts';
import { meaningOf } from '../binary/object-file.ts';
import { restoreGivenNames } from '../engine/given-names.ts';
import { Session } from '../engine/session.ts';
import type { Context } from '../engine/types.ts';
import type { WholeResult } from '../engine/whole-result.ts';

/** A digest for each part of each output. */
async function digestsOf(outputs: string[], result: WholeResult): Promise<Map<string, string>> {
  const parts = new Map<string, string>();
  for (const [at, file] of outputs.entries()) {
    // Where a dependency file breaks its lines depends on how long the paths are.
    const text = (): string => fs.readFileSync(file, 'latin1').replace(/(\s|\\\n)+/g, ' ');
    for (const [name, content] of result.outputs[at]?.isText
      ? [['content', Buffer.from(text())] as const]
      : meaningOf(file)) {
      const compared = result.fileTimes ? await withoutFileTimes(content) : content;
      parts.set(`${file} (${name})`, digestOf(`${parts.get(`${file} (${name})`)}${digestOf(compared)}`));
    }
  }
  return parts;
}

function differences(a: Map<string, string>, b: Map<string, string>): string[] {
  return [...new Set([...a.keys(), ...b.keys()])].filter((name) => a.get(name) !== b.get(name));
}

/**
 * Describes how the hit differs from the plain compiler's result, which is left in its place.
 * Parts that differ between two plain runs, as under -G, prove nothing and are passed over.
 */
export async function verifyHit(
  context: Context,
  argv: string[],
  stored: WholeResult,
  sources: string[],
): Promise<string | undefined> {
  const { counters } = context.engine;
  const { resolver } = context;
  const { pin } = stored;
  const outputs = stored.outputs.map(({ path }) => resolver.locate(path));
  const session = new Session(context);
  const plain = async (): Promise<Map<string, string> | undefined> => {
    const step = {
      name: 'verify',
      argv: [...argv, ...(pin?.args ?? [])],
      env: context.request.env,
      writes: outputs,
      mayFail: true,
    };
    if ((await session.run(step)).status !== 0) return undefined;
    const { renamings } = context.request;
    for (const [at, file] of outputs.entries())
      if (renamings && stored.outputs[at]?.isText) restoreGivenNames(file, renamings);
    return digestsOf(outputs, stored);
  };
  try {
    const cached = await digestsOf(outputs, stored);
    const first = await plain();
    if (!first) return 'the plain compiler fails';
    if (differences(cached, first).length === 0) return undefined;
    const unrepeatable = new Set(differences(first, (await plain()) ?? first));
    const different = differences(cached, first).filter((name) => !unrepeatable.has(name));
    // The unit id of another checkout cannot be asked for.
    const foreignId =
      pin?.source !== undefined &&
      !sources.some((source) => fs.realpathSync(under(context.request.cwd, source)) === pin.source);
    if (different.length > 0 && !foreignId) return `they differ in ${different.slice(0, 3).join(', ')}`;
    counters.add('hits that could not be verified');
    return undefined;
  } finally {
    await session.close();
  }
}
