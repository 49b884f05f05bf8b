// The new offload driver's link of relocatable code. clang-linker-wrapper extracts bitcode from objects and libraries,
// links each architecture's, bundles the code, and runs the host's linker. Kiln runs each architecture's link as a step,
// and then the wrapper itself, with a device linker that only copies that step's output.
import fs from 'node:fs';
import { statOf } from '../../base/files.ts';
import { asBytes, asText } from '../../base/roots.ts';
import type { Done } from '../../drivers/graph.ts';
import { CODE, deviceLinkStep, parseDeviceLink, wrapperCommands } from '../../drivers/hip/wrapper-commands.ts';
import { joinCosts, joinMessages } from '../../drivers/join.ts';
import { type Artifact, artifactOf } from '../../engine/artifact.ts';
import { Bypass } from '../../engine/bypass.ts';
import type { Session } from '../../engine/session.ts';
import { outputOf, type Step } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';

/**
 * Before each link the wrapper makes an empty `NAME.ARCHITECTURE-RANDOM.img` for its output, so with one job there is
 * one such file. The script does not read its arguments, which in a long link are in a response file.
 */
const COPYING_LINKER = asBytes(`#!/bin/sh
for output in "$TMPDIR"/*.img "$TMPDIR"/.*.img; do
  name=\${output%-*}
  [ -f "$output" ] && [ ! -s "$output" ] && exec cp "\${0%/*}/\${name##*.}.img" "$output"
done
exit 1
`);
const ARCHITECTURE_IN_NAME = /\.([^.]+)-[^.-]+\.img$/;

/** Without a host linker the wrapper fails at its last command, and leaves the bitcode that it has extracted. */
const DRY_RUN = ['--dry-run', '--wrapper-jobs=1', '--linker-path=', '-o', 'kiln-link'];
const TEMPORARY_FOLDER = / -o (\/.*?)\/kiln-link\./;

/** Other targets, such as SPIR-V, have other linkers and are left to the wrapper. */
const AMD_TARGET = /^--target=amd(gcn|gpu)/;

const unfamiliar = (detail: string): Bypass => new Bypass('unfamiliar plan', detail);

/** Each AMD architecture's link, with the bitcode that the wrapper would give it. */
async function extract(session: Session, { argv, env, inputs = {} }: Step) {
  const step = { name: 'plan-link', argv: [...argv, ...DRY_RUN], env, inputs, quiet: true, mayFail: true, extra: true };
  const text = asText((await session.run(step)).stderr);
  const [, temporary] = TEMPORARY_FOLDER.exec(text) ?? [];
  const commands = temporary ? wrapperCommands(text, temporary) : [];
  return commands.flatMap((command) => {
    const target = command.find((word) => AMD_TARGET.test(word));
    if (!target) return [];
    const link = parseDeviceLink(command);
    const files = link?.inputs.map((name) => `${temporary}/${name}`) ?? [];
    if (
      !link ||
      ARCHITECTURE_IN_NAME.exec(link.output)?.[1] !== link.architecture ||
      !files.every((file) => statOf(file))
    )
      throw unfamiliar('the linker wrapper links device code in a way that Kiln does not know');
    return { ...link, triple: target.replace('--target=', ''), bitcode: files.map(artifactOf) };
  });
}

function copyingLinker(session: Session): Artifact {
  const script = session.artifactFrom(COPYING_LINKER);
  const { file = '' } = script;
  fs.chmodSync(file, 0o700);
  try {
    fs.accessSync(file, fs.constants.X_OK);
  } catch {
    throw new Bypass('links', 'the device link is cached only if programs may be run from TMPDIR');
  }
  return script;
}

/** `planned` is the wrapper as the driver would run it. */
export async function linkRelocatable(session: Session, planned: Step): Promise<Done<Artifact>> {
  const links = await extract(session, planned);
  if (links.length === 0) return session.run(planned);
  const linker = copyingLinker(session);
  if (new Set(links.map(({ architecture }) => architecture)).size < links.length)
    throw unfamiliar('the linker wrapper links one architecture twice');
  const images: Record<string, Artifact> = {};
  const results = await Promise.all(
    links.map(async (link) => {
      const result = await session.run(deviceLinkStep(link, planned.env, link.bitcode));
      images[`${link.architecture}.img`] = outputOf(result, CODE);
      return result;
    }),
  );
  if (results.some(({ stdout, stderr }) => (stdout + stderr).includes(HERE)))
    throw new Bypass('links', "a message of the device link names one of the linker wrapper's files");
  // The steps have given clang's warnings.
  const options = [...new Set(links.map(({ triple }) => triple))].flatMap((triple) =>
    [`--ld-path=${HERE}/linker`, '-w'].map((option) => `--device-compiler=${triple}=${option}`),
  );
  const linked = await session.run({
    ...planned,
    argv: [...planned.argv, ...options, '--wrapper-jobs=1'],
    inputs: { ...planned.inputs, ...images, linker },
  });
  return { ...linked, ...joinMessages([...results, linked]), ...joinCosts([...results, linked]) };
}
