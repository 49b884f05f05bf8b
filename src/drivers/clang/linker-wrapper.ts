// The new offload driver's code generation. For each architecture in a package of bitcode, clang-linker-wrapper runs
// clang as a linker; then it runs the bundler. Its dry run prints those commands, and Kiln runs each as a step.
import fs from 'node:fs';
import path from 'node:path';
import type { Environment } from '../../base/files.ts';
import { asText } from '../../base/roots.ts';
import type { Artifact } from '../../engine/artifact.ts';
import type { Session } from '../../engine/session.ts';
import { outputOf } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';
import { joinCosts, joinMessages } from '../driver.ts';
import type { Done, Graph, PlannedCommand } from '../graph.ts';
import { valuesOf, without } from '../options.ts';
import { toolOf } from './plan.ts';

/** Stands for the folder of the wrapper's temporary files, whose name may have a space. */
const TEMPORARY = '\0';
const [BITCODE, CODE] = ['device.o', 'device.img'];
const BUNDLER_OPTION = /^-(type=o|bundle-align=\d+|compress|compression-level=\d+|targets=.*|input=\/dev\/null)$/;

export interface WrapperPlan {
  /** Each reads `BITCODE` and writes `CODE`. */
  links: { architecture: string; argv: string[] }[];
  /** Reads each link's output under its architecture's index, and lacks its own output. */
  bundler: string[];
}

/** Undefined unless each architecture is linked from one file and then bundled, with nothing else done. */
export function parseWrapperPlan(text: string, temporary: string): WrapperPlan | undefined {
  const lines = text.replaceAll(`${temporary}/`, TEMPORARY).trimEnd().split('\n');
  const commands = lines.map((line) => {
    const [, program = '', rest = ''] = /^ "([^"]+)" (.*)$/.exec(line) ?? [];
    return [program, ...rest.split(' ')];
  });
  const bundler = commands.pop() ?? [];
  const links: WrapperPlan['links'] = [];
  const indexes = new Map<string, number>();
  for (const command of commands) {
    const [output = ''] = valuesOf(command, '-o');
    // It only names files under -save-temps.
    const words = without(command, undefined, /^-dumpdir$/);
    const [input, another] = words.filter((word) => word.includes(TEMPORARY) && word !== output);
    const architecture = words.findLast((word) => /^-m(cpu|arch)=/.test(word))?.replace(/^-\w+=/, '');
    const isFamiliar = input?.startsWith(TEMPORARY) && input.endsWith('.o') && output.startsWith(TEMPORARY);
    if (toolOf(command) !== 'clang' || !isFamiliar || another || !architecture) return undefined;
    const argv = words.map((word) =>
      word === input ? `${HERE}/${BITCODE}` : word === output ? `${HERE}/${CODE}` : word,
    );
    indexes.set(`-input=${output}`, links.length);
    links.push({ architecture, argv });
  }
  const [program = '', ...options] = bundler.filter((word) => !word.startsWith(`-output=${TEMPORARY}`));
  const isFamiliar = options.every((word) => BUNDLER_OPTION.test(word) || indexes.has(word));
  if (toolOf(bundler) !== 'clang-offload-bundler' || !isFamiliar) return undefined;
  const inputs = options.map((word) => (indexes.has(word) ? `-input=${HERE}/${indexes.get(word)}.img` : word));
  return { links, bundler: [program, ...inputs] };
}

/** The planned path of each architecture's bitcode. */
function imagesOf({ argv, reads }: PlannedCommand): Map<string, string> {
  const planned = new Map([...reads].map(([file, name]) => [`${HERE}/${name}`, file]));
  const images = argv.flatMap((arg): [string, string][] => {
    const [, file = '', architecture = ''] = /^--image=file=(.*),triple=[^,]*,arch=([^,]*),kind=hip$/.exec(arg) ?? [];
    return planned.has(file) ? [[architecture, planned.get(file) ?? '']] : [];
  });
  return new Map(images.length === reads.size ? images : []);
}

export interface WrapperRun {
  session: Session;
  env: Environment;
  graph: Graph<Artifact>;
  packager: PlannedCommand;
  wrapper: PlannedCommand;
}

/** Undefined if the wrapper must run whole. */
export async function generateCode({
  session,
  env,
  graph,
  packager,
  wrapper,
}: WrapperRun): Promise<Done<Artifact> | undefined> {
  const images = imagesOf(packager);
  const [bundle = ''] = wrapper.makes.values();
  // The dry run does not quote its words.
  if (images.size === 0 || wrapper.argv.slice(1).some((arg) => /\s/.test(arg))) return undefined;
  const asked = await session.run({
    name: 'plan-link',
    // With several jobs its lines would be mixed.
    argv: [...without(wrapper.argv, /^--wrapper-jobs=/), '--wrapper-jobs=1', '--dry-run'],
    env,
    inputs: await graph.inputs(wrapper.reads),
    ignoredOutputs: [bundle],
    quiet: true,
    mayFail: true,
    inspectOutputs: (file, { stderr }) => ({
      notes: parseWrapperPlan(asText(stderr), path.dirname(fs.realpathSync(file('').path))),
    }),
  });
  const plan = asked.notes;
  const linked = new Set(plan?.links.map(({ architecture }) => architecture));
  if (!plan || plan.links.length !== images.size || ![...images.keys()].every((one) => linked.has(one)))
    return undefined;
  const links = await Promise.all(
    plan.links.map(async ({ architecture, argv }) => {
      const inputs = { [BITCODE]: await graph.file(images.get(architecture) ?? '') };
      return session.run({
        name: `lto ${architecture}`,
        argv,
        env,
        inputs,
        outputs: [CODE],
        key: {},
        remoteInputs: { programs: [`${path.dirname(argv[0] ?? '')}/ld.lld`] },
      });
    }),
  );
  const bundled = await session.run({
    name: toolOf(plan.bundler),
    argv: [...plan.bundler, `-output=${HERE}/${bundle}`],
    env,
    inputs: Object.fromEntries(links.map((link, at) => [`${at}.img`, outputOf(link, CODE)])),
    outputs: [bundle],
  });
  const messages = joinMessages([...links, bundled]);
  // The wrapper would have named a temporary file of its own.
  if ((messages.stdout + messages.stderr).includes(HERE)) return undefined;
  return { ...bundled, ...messages, ...joinCosts([asked, ...links, bundled]) };
}
