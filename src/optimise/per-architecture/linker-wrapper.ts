// A compile's code generation under the new offload driver. For each architecture in a package of bitcode, clang-linker-wrapper runs
// clang as a linker; then it runs the bundler. Its dry run prints those commands, and Kiln runs each as a step.
import fs from 'node:fs';
import path from 'node:path';
import { asText } from '../../base/roots.ts';
import { without } from '../../command/options.ts';
import type { Done, PlannedCommand } from '../../drivers/graph.ts';
import { toolOf } from '../../drivers/hip/plan.ts';
import {
  CODE,
  type DeviceLink,
  deviceLinkStep,
  parseDeviceLink,
  TEMPORARY,
  wrapperCommands,
} from '../../drivers/hip/wrapper-commands.ts';
import { joinCosts, joinMessages } from '../../drivers/join.ts';
import { type LinkerWrapper, made, Refused } from '../../drivers/nodes.ts';
import type { Artifact } from '../../engine/artifact.ts';
import { outputOf } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';

const BUNDLER_OPTION = /^-(type=o|bundle-align=\d+|compress|compression-level=\d+|targets=.*|input=\/dev\/null)$/;

export interface WrapperPlan {
  links: Pick<DeviceLink, 'architecture' | 'argv'>[];
  /** Reads each link's output under its architecture's index, and lacks its own output. */
  bundler: string[];
}

/** Undefined unless each architecture is linked from one file and then bundled, with nothing else done. */
export function parseWrapperPlan(text: string, temporary: string): WrapperPlan | undefined {
  const commands = wrapperCommands(text, temporary);
  const bundler = commands.pop() ?? [];
  const links: WrapperPlan['links'] = [];
  const indexes = new Map<string, number>();
  for (const link of commands.map(parseDeviceLink)) {
    if (link?.inputs.length !== 1) return undefined;
    indexes.set(`-input=${TEMPORARY}${link.output}`, links.length);
    links.push({ architecture: link.architecture, argv: link.argv });
  }
  const [program = '', ...options] = bundler.filter((word) => !word.startsWith(`-output=${TEMPORARY}`));
  const isFamiliar = options.every((word) => BUNDLER_OPTION.test(word) || indexes.has(word));
  if (toolOf(bundler) !== 'clang-offload-bundler' || !isFamiliar) return undefined;
  const inputs = options.map((word) => (indexes.has(word) ? `-input=${HERE}/${indexes.get(word)}.img` : word));
  return { links, bundler: [program, ...inputs] };
}

/** Under LTO, clang 23 adds the architecture's features, which the wrapper reads from its name. */
const IMAGE = /^--image=file=(.*),triple=[^,]*,arch=([^,]*),kind=hip(,feature=[^,]*)*$/;

/** The planned path of each architecture's bitcode. */
function imagesOf({ argv, reads }: PlannedCommand): Map<string, string> {
  const planned = new Map([...reads].map(([file, name]) => [`${HERE}/${name}`, file]));
  const images = argv.flatMap((arg): [string, string][] => {
    const [, file = '', architecture = ''] = IMAGE.exec(arg) ?? [];
    return planned.has(file) ? [[architecture, planned.get(file) ?? '']] : [];
  });
  return new Map(images.length === reads.size ? images : []);
}

export async function generateCode({
  call: { session },
  env,
  graph,
  packager,
  wrapper,
}: LinkerWrapper): Promise<Done<Artifact> | Refused> {
  const images = imagesOf(packager);
  const [bundle = ''] = wrapper.makes.values();
  // The dry run does not quote its words.
  if (images.size === 0 || wrapper.argv.slice(1).some((arg) => /\s/.test(arg)))
    return new Refused('an option or a file name has a space');
  const asked = await session.run({
    name: 'plan-link',
    // With several jobs its lines would be mixed.
    argv: [...without(wrapper.argv, /^--wrapper-jobs=/), '--wrapper-jobs=1', '--dry-run'],
    env,
    inputs: await made(graph.inputs(wrapper.reads)),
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
    return new Refused('the linker wrapper does more than link each architecture and bundle the code');
  const links = await Promise.all(
    plan.links.map(async (link) =>
      session.run(deviceLinkStep(link, env, [await graph.file(images.get(link.architecture) ?? '')])),
    ),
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
  if ((messages.stdout + messages.stderr).includes(HERE)) return new Refused('a message names a temporary file');
  return { ...bundled, ...messages, ...joinCosts([asked, ...links, bundled]) };
}
