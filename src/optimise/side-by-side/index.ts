// cicc waits for cudafe++ only to get the module id, which cudafe++ writes last, and the host compile waits for
// cicc only to get its stub. So cicc starts beside cudafe++, with the id of the source's last compile or with a
// placeholder. If that was wrong, its stub with the real id put in is a guess at the real stub.
//
// A run on a placeholder is made twice. So it ends after the headers, where it is parked for the real id, unless it
// makes the stub of a text so large that the host compile is worth starting early.
import fs from 'node:fs';
import { LRUCache } from 'lru-cache';
import { type Deferred, deferred, never } from '../../base/aborts.ts';
import { memoized } from '../../base/memoize.ts';
import { type ByteString, bytesIn } from '../../base/roots.ts';
import { usesFarm } from '../../base/settings.ts';
import { made, type NvccCall, type NvccTool, type Optimisation } from '../../drivers/nodes.ts';
import type { FrontNotes, NvccFile } from '../../drivers/nvcc/files.ts';
import { tokensOfGenerated } from '../../drivers/nvcc/front.ts';
import { includedBy } from '../../drivers/nvcc/host.ts';
import { isStub, makesHostStub } from '../../drivers/nvcc/stub.ts';
import { isLargeText } from '../../drivers/nvcc/text.ts';
import type { Artifact } from '../../engine/artifact.ts';
import type { Scheduling, StepResult } from '../../engine/step.ts';
import { runOnGuess } from './guess.ts';

const PLACEHOLDER = '_0a1b2c3d_4_k_cu_4e5f6a7b' as ByteString;
/** The names that are made from the id. A mangled name gives each with its length. */
const NAME_PREFIXES = ['_INTERNAL', '_GLOBAL__N_'];

const lastIds = new LRUCache<string, ByteString>({ max: 4096 });

/** For each call, the guesses at its stubs, by planned path. */
const stubGuesses = new WeakMap<NvccCall, Map<string, Deferred<NvccFile>>>();

const guessAt = (call: NvccCall, planned: string): Deferred<NvccFile> =>
  memoized(
    memoized(stubGuesses, call, () => new Map()),
    planned,
    deferred<NvccFile>,
  );

export function withOtherId(text: string, from: string, to: string): ByteString {
  const mangled = (prefix: string, id: string): string => `${prefix.length + id.length}${prefix}${id}`;
  const pairs = [...NAME_PREFIXES.map((prefix) => [mangled(prefix, from), mangled(prefix, to)]), [from, to]];
  return pairs.reduce((changed, [old = '', fresh = '']) => changed.replaceAll(old, () => fresh), text) as ByteString;
}

const refuse = ({ call }: NvccTool): string | undefined =>
  usesFarm(call.session.settings) ? 'steps may run on a build farm' : undefined;

/** Runs a tool with one of its inputs replaced. */
const withInput =
  <Result>(node: NvccTool, name: string, next: (node: NvccTool) => Promise<Result>) =>
  (file: NvccFile, scheduling?: Scheduling): Promise<Result> =>
    next({
      ...node,
      inputs: { ...node.inputs, [name]: Promise.resolve(file) },
      scheduling: { ...node.scheduling, ...scheduling },
    });

export const sideBySide: Optimisation = {
  name: 'side by side',
  setting: 'park',
  rules: {
    cicc: {
      refuse,
      async run(node, next) {
        const { call, command, text } = node;
        const { session, graph } = call;
        const [planned = '', name] = [...command.reads].find(([file]) => file.endsWith('.module_id')) ?? [];
        const maker = graph.makerOf(planned);
        if (!maker || !name || !text) return next(node);
        const read = async (file: Artifact): Promise<ByteString> =>
          bytesIn(fs.readFileSync(await session.fileOf(file)));
        const unit = JSON.stringify([session.request.cwd, command.argv, call.output]);
        const last = lastIds.get(unit);
        const isLarge = await isLargeText(call, text);
        // A build of many files seldom edits them, so their parked processes would not be repaid.
        const isWorthIt = last !== undefined || isLarge || session.isAlone;
        const [plannedStub = '', stubName = ''] = [...command.makes].find(([file]) => isStub(file)) ?? [];
        const hostAwaitsStub = makesHostStub(call, command);
        const actual = graph.file(planned);
        const guess = (isWorthIt ? graph.startOf(maker).promise : never()).then(() => ({
          file: session.artifactFrom(last ?? PLACEHOLDER),
          isPlaceholder: !last,
        }));
        const onWrong = async (
          { outputs, hasStaleLineInfo }: StepResult<FrontNotes>,
          guessed: Artifact,
          real: Artifact,
        ): Promise<void> => {
          const stub = outputs[stubName];
          if (!stub) return;
          const changed = withOtherId(await read(stub), await read(guessed), await read(real));
          const tokens = tokensOfGenerated(call, stubName, Buffer.from(changed, 'latin1'));
          guessAt(call, plannedStub).resolve({
            ...session.artifactFrom(changed),
            tokens,
            hasStaleLineInfo,
            sources: text.sources ?? [],
          });
        };
        const input = { name, actual, guess, onWrong: hostAwaitsStub && (last || isLarge) ? onWrong : undefined };
        const result = await runOnGuess(session, input, withInput(node, name, next));
        lastIds.set(unit, await read(await actual));
        return result;
      },
    },
    'nvcc host': {
      refuse,
      async run(node, next) {
        const { call, command } = node;
        const [planned, name = ''] = [...includedBy(call, command)].find(([file]) => isStub(file)) ?? [];
        const { [name]: actual, ...others } = node.inputs;
        if (!planned || !actual) return next(node);
        await made(others);
        const guess = guessAt(call, planned).promise.then((file) => ({ file }));
        return runOnGuess(call.session, { name, actual, guess }, withInput(node, name, next));
      },
    },
  },
};
