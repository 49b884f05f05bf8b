// The host compiler sees device code as an opaque array. Compiling with a placeholder and splicing the real code into
// the object gives the same sections and symbols, so the host compile neither waits for the device's nor runs again
// when only device code changes.
import fs from 'node:fs';
import { fileHolds } from '../base/files.ts';
import { asBytes } from '../base/roots.ts';
import { FATBIN_SECTIONS } from '../binary/fatbin.ts';
import { withObject } from '../binary/object-file.ts';
import { spliceSection } from '../binary/splice.ts';
import { seesMoreThanTokens } from '../command/harmless-options.ts';
import { type NvccTool, type Optimisation, Refused } from '../drivers/nodes.ts';
import { binaryBeside, includedBy } from '../drivers/nvcc/host.ts';
import { hasClangHost } from '../drivers/nvcc/plan.ts';
import { artifactOf } from '../engine/artifact.ts';
import { outputOf } from '../engine/step.ts';
import { emptyPlaceholder, frameOf, sizedPlaceholder } from './fatbin-placeholder.ts';

const PLACEHOLDER = asBytes('The device code is inserted here.');
const NOT_SPLICED = 'the object does not hold the placeholder as expected';

function codeModelIn(argv: readonly string[]): string | undefined {
  const option = argv.find((arg) => arg.startsWith('-mcmodel'));
  return option && `${option} places data by its size`;
}

/** These place the array, or warn of it, by its size. */
const SEES_SIZE = /^-(mcmodel|W(error=)?larger-than)/;
const KEEPS_ASSEMBLY = /^-f(lto|plugin)/;
const GCC = /(^|[-/])(gcc|g\+\+|cc|c\+\+)(-[\d.]+)?$/;
const SHF_ALLOC = 2;
/** The sections that are not loaded, and in which gcc is known to keep no copy of an `asm` block, as it does for LTO. */
const PLAIN_SECTION =
  /^(\.(rela?|z?debug_|note\.|gnu\.build\.attributes|annobin\.).*|\.(comment|group|symtab(_shndx)?|(sh)?strtab|GCC\.command\.line)|)$/;

const unlistedSectionIn = (object: string): string | undefined =>
  withObject(
    object,
    ({ sections }) => sections.find(({ name, flags }) => !(flags & SHF_ALLOC) && !PLAIN_SECTION.test(name))?.name,
  );

/**
 * Debug information holds the array's length and the lines after it, and an unlisted option may see those too. gcc then gets a
 * placeholder of the real size. clang cannot, since its debug information holds the checksum of the text.
 */
function refuseNvccHost({ call, command, exposure }: NvccTool): string | undefined {
  const reason = seesMoreThanTokens(exposure);
  if (!reason) return undefined;
  const { hostRuns } = call;
  const [compiler = '', ...args] =
    (hostRuns.has(command) ? hostRuns.get(command)?.compilers.at(-1) : command)?.argv ?? [];
  if (!GCC.test(compiler) || hasClangHost(call)) return reason;
  const option = args.find((arg) => KEEPS_ASSEMBLY.test(arg));
  return option && `${option} may copy the device code into another section`;
}

export const detachedHost: Optimisation = {
  name: 'detached host',
  setting: 'detach_host',
  rules: {
    'nvcc host': {
      refuse: refuseNvccHost,
      async run(node, next) {
        const { call, command, exposure } = node;
        const { session, graph } = call;
        const included = [...includedBy(call, command)].filter(([planned]) => !command.reads.has(planned));
        const packer = included.map(([planned]) => graph.makerOf(planned)).find((maker) => maker?.role === 'fatbinary');
        if (!packer) return next(node);
        const [[planned, name] = ['', '']] = packer.makes;
        const [object = ''] = command.makes.values();
        const realText = async (): Promise<string> => session.fileOf(await graph.file(planned));
        const keepsSize = seesMoreThanTokens(exposure) || command.argv.some((arg) => SEES_SIZE.test(arg));
        const placeholder = keepsSize
          ? sizedPlaceholder(session, await realText())
          : await emptyPlaceholder(call, packer);
        if (!placeholder) return new Refused('the fat binary is not written as expected');
        const others = included.filter(([file]) => !packer.makes.has(file));
        const host = await next({
          ...node,
          inputs: { ...graph.inputs([...command.reads, ...others]), [name]: Promise.resolve(placeholder.text) },
        });
        if (exposure.unknown && host.stdout !== '')
          return new Refused("the host compile prints what may be the assembler's listing of the data");
        const real = await realText();
        const splice = {
          object: await session.fileOf(outputOf(host, object)),
          sections: FATBIN_SECTIONS,
          placeholder: placeholder.bytes,
          payload: binaryBeside(real),
          padTo: 8,
          target: session.scratch.fresh(),
        };
        const section = exposure.unknown && unlistedSectionIn(splice.object);
        if (section) return new Refused(`the section ${section} may hold a copy of the device code`);
        const isSpliced = fs.existsSync(splice.payload) && frameOf(real) === placeholder.frame && spliceSection(splice);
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
          sections: ['.hip_fatbin', '.llvm.offloading', ...FATBIN_SECTIONS],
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
