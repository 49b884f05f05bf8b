// ptxas copies the paths of its PTX into the cubin, and asks for each source's time and size. It reads no source.
// So it is keyed on the PTX less its roots, and a cubin that is reused gets the present paths, times and sizes.
import fs from 'node:fs';
import { type Digest, digestOf } from '../../base/digest.ts';
import { errorMessage } from '../../base/errors.ts';
import { memoized } from '../../base/memoize.ts';
import { asBytes, asText, type ByteString, type RootFolders, type Roots } from '../../base/roots.ts';
import { CannotRewrite, type Move, type Stamp } from '../../binary/rewrite/move.ts';
import { rewriteOutput } from '../../binary/rewrite/output.ts';
import { type Ptxas, Refused, type Rule } from '../../drivers/nodes.ts';
import type { NvccDone } from '../../drivers/nvcc/files.ts';
import type { Artifact } from '../../engine/artifact.ts';
import { type FileStamp, moveFrom } from '../../engine/placement.ts';
import type { Session } from '../../engine/session.ts';
import { outputOf } from '../../engine/step.ts';
import { whyNotRewritten } from './toolkit.ts';

/** Moves each root to a name that no path has. */
const toNowhere = (roots: Roots): Move => ({
  folders: roots.list.map(([, folder]) => [asBytes(folder), 'nowhere']),
  path: (file) => roots.bytes.mask(file).replaceAll('\0', '\x01'),
  stamp: () => [0, 0],
  checksums: new Map(),
});

/** Undefined if the PTX holds a root outside its listed fields. */
async function digestLessRoots(session: Session, ptx: Artifact): Promise<Digest | undefined> {
  const text = fs.readFileSync(await session.fileOf(ptx));
  return rewriteOutput(text, toNowhere(session.resolver.roots)).then(digestOf, () => undefined);
}

export const ptxasOnItsText: Rule<Ptxas, NvccDone> = {
  async run(node, next) {
    const { session, graph } = node.call;
    const { resolver, observer } = session;
    const { step, exposure, command } = node;
    const reason = await whyNotRewritten(node.call, graph.makerOf([...command.reads.keys()][0] ?? ''));
    if (reason) return new Refused(reason);
    const [name, another] = step.outputs ?? [];
    if (another) return next(node);
    // For a target that stays PTX, ptxas only checks the text.
    if (!name) return next({ ...node, step: { ...step, stamps: false, statsForExistence: true } });
    const inputs = Object.entries(step.inputs ?? {});
    const [[, ptx] = [], second] = inputs;
    // Under -G, reading the PTX's debug sections would cost nearly as much as ptxas does.
    const isMasked = ptx && !second && !exposure.unknown && !step.argv.includes('-g');
    const digest = isMasked ? await digestLessRoots(session, ptx) : undefined;
    const here: RootFolders = Object.fromEntries(resolver.roots.list);
    const result = await session.run<RootFolders>({
      ...{ ...step, stamps: false, statsForExistence: true, shortcut: undefined },
      // After a refusal the step must not find this result, which has fewer facts.
      key: {
        content: inputs.map(([local, input]) => [local, digest ?? input.digest]),
        args: [...step.argv, 'to be rewritten'],
      },
      // The step that made the PTX has noted the roots in it.
      outputsWithLineMarkers: digest ? [name] : [],
      inspectOutputs: (_file, { stdout, stderr }) => ({
        notes: here,
        mentions: resolver.roots.within(stdout + stderr),
      }),
    });
    const stored = fs.readFileSync(await session.fileOf(outputOf(result, name)));
    const at = Date.now();
    try {
      const move = moveFrom(resolver, digest ? result.notes : here);
      const written = new Map<string, Stamp>();
      const stamp = (file: string): Stamp => memoized(written, file, () => move.stamp(file));
      const cubin = await rewriteOutput(stored, { ...move, stamp });
      const stamps = [...written].map(([file, one]): FileStamp => [resolver.mask(asText(file as ByteString)), ...one]);
      if (cubin === stored) return { ...result, stamps };
      observer.steps.other(step.name.replace('ptxas', 'relocate'), at, Date.now() - at);
      return { ...result, stamps, outputs: { [name]: session.artifactFrom(cubin) } };
    } catch (error) {
      return new Refused(
        error instanceof CannotRewrite ? error.message : `a cubin is unreadable: ${errorMessage(error)}`,
      );
    }
  },
};
