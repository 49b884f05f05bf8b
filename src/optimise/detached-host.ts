// The host compiler sees device code as an opaque array. Compiling with a placeholder and splicing the real code into
// the object gives the same sections and symbols, so the host compile neither waits for the device's nor runs again
// when only device code changes.
import fs from 'node:fs';
import { fileHolds, piecesOf } from '../base/files.ts';
import { asBytes } from '../base/roots.ts';
import { FATBIN_SECTIONS } from '../binary/fatbin.ts';
import { spliceSection } from '../binary/splice.ts';
import { seesMoreThanTokens } from '../command/harmless-options.ts';
import { type Optimisation, Refused } from '../drivers/nodes.ts';
import { binaryBeside, fatbinary, includedBy } from '../drivers/nvcc/host.ts';
import { artifactOf } from '../engine/artifact.ts';
import { outputOf } from '../engine/step.ts';
import { HERE } from '../inputs/trace.ts';

const PLACEHOLDER = asBytes('The device code is inserted here.');
const NOT_SPLICED = 'the object does not hold the placeholder as expected';

function codeModelIn(argv: readonly string[]): string | undefined {
  const option = argv.find((arg) => arg.startsWith('-mcmodel'));
  return option && `${option} places data by its size`;
}

/** nvcc's fat binary enters as C text: one `asm` block and an array's length. This is that text less the data and its length. */
function frameOf(file: string): string {
  let [head, tail] = ['', ''];
  for (const piece of piecesOf(file, 1 << 20)) {
    head ||= piece.toString('latin1', 0, 4096);
    tail = (tail + piece.toString('latin1', Math.max(0, piece.length - 4096))).slice(-4096);
  }
  return (
    head.slice(0, head.indexOf('".quad')) +
    tail.slice(tail.indexOf('\n', tail.lastIndexOf('".quad'))).replace(/\[\d+\]/, '[]')
  );
}

export const detachedHost: Optimisation = {
  name: 'detached host',
  setting: 'detach_host',
  rules: {
    'nvcc host': {
      refuse: ({ exposure, command }) => seesMoreThanTokens(exposure) ?? codeModelIn(command.argv),
      async run(node, next) {
        const { call, command } = node;
        const { session, graph } = call;
        const included = [...includedBy(call, command)].filter(([planned]) => !command.reads.has(planned));
        const packer = included.map(([planned]) => graph.makerOf(planned)).find((maker) => maker?.role === 'fatbinary');
        if (!packer) return next(node);
        const [[planned, name] = ['', '']] = packer.makes;
        const [object = ''] = command.makes.values();
        const bare = { ...packer, argv: packer.argv.filter((arg) => !arg.includes(`file=${HERE}/`)) };
        const empty = outputOf(await fatbinary(call, bare, {}, true), name);
        const others = included.filter(([file]) => !packer.makes.has(file));
        const host = await next({
          ...node,
          inputs: { ...graph.inputs([...command.reads, ...others]), [name]: Promise.resolve(empty) },
        });
        const [real, placeholder] = [await session.fileOf(await graph.file(planned)), await session.fileOf(empty)];
        const splice = {
          object: await session.fileOf(outputOf(host, object)),
          sections: FATBIN_SECTIONS,
          placeholder: fs.readFileSync(binaryBeside(placeholder)),
          payload: binaryBeside(real),
          padTo: 8,
          target: session.scratch.fresh(),
        };
        const isSpliced =
          fs.existsSync(splice.payload) && frameOf(real) === frameOf(placeholder) && spliceSection(splice);
        return isSpliced ? { ...host, outputs: { [object]: artifactOf(splice.target) } } : new Refused(NOT_SPLICED);
      },
    },
    'HIP host pass': {
      refuse: ({ exposure, job }) =>
        exposure.unknown ?? (job.includes('-emit-obj') ? codeModelIn(job) : 'the output is no object'),
      async run(pass, next) {
        const { session } = pass.call;
        const [[name, code] = []] = Object.entries(pass.inputs);
        if (!name || !code) return next(pass);
        const host = await next({ ...pass, inputs: { [name]: Promise.resolve(session.artifactFrom(PLACEHOLDER)) } });
        const splice = {
          object: await session.fileOf(outputOf(host, pass.output)),
          sections: ['.hip_fatbin', '.llvm.offloading'],
          placeholder: Buffer.from(PLACEHOLDER),
          payload: await session.fileOf(await code),
          padTo: 1,
          target: session.scratch.fresh(),
        };
        if (spliceSection(splice)) return { ...host, outputs: { [pass.output]: artifactOf(splice.target) } };
        // A unit with nothing to register embeds nothing.
        return fileHolds(splice.object, [PLACEHOLDER]) ? new Refused(NOT_SPLICED) : host;
      },
    },
  },
};
