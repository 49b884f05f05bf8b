// Compiles the sample in two folders, with other times and sizes, and compares the second's PTX and cubins with the
// first's once Kiln has rewritten those.
import fs from 'node:fs';
import path from 'node:path';
import { asBytes } from '../../base/roots.ts';
import type { Move, Stamp } from '../../binary/rewrite/move.ts';
import { rewriteOutput } from '../../binary/rewrite/output.ts';
import type { Artifact } from '../../engine/artifact.ts';
import type { Session } from '../../engine/session.ts';
import { outputOf } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';
import { SAMPLE_FILES } from './sample.ts';
import type { Trial } from './trial.ts';

/** The second takes more bytes for each number. */
const PLACES = [
  { name: 'first', seconds: 1000, size: 100 },
  { name: 'a-longer-name'.repeat(4), seconds: 1_700_000_000, size: 100_000 },
];

function stampOf(file: string): Stamp {
  const { mtimeMs = 0, size = 0 } = fs.statSync(file, { throwIfNoEntry: false }) ?? {};
  return [Math.floor(mtimeMs / 1000), size];
}

/** The PTX, and then each cubin. The tools read only the text, so the files need only exist. */
async function compileIn(
  session: Session,
  { role, argv, env, text, outputs, assemblers }: Trial,
  inputs: Record<string, Artifact>,
  folder: string,
): Promise<Buffer[]> {
  const read = async (file: Artifact): Promise<Buffer> => fs.readFileSync(await session.fileOf(file));
  const nameOf = (command: string[]): string => path.basename(command[command.indexOf('-o') + 1] ?? '');
  const marked = (await read(inputs[text] as Artifact)).toString('latin1');
  const moved = session.artifactFrom(Buffer.from(marked.replaceAll(`"${HERE}/`, `"${asBytes(folder)}/`), 'latin1'));
  const step = { name: role, argv, env, inputs: { ...inputs, [text]: moved }, ignoredOutputs: outputs };
  const ptx = outputOf(await session.run({ ...step, outputs: [nameOf(argv)] }), nameOf(argv));
  const made = [await read(ptx)];
  for (const command of assemblers) {
    const cubin = nameOf(command);
    const assembled = { name: 'ptxas', argv: command, env, inputs: { [nameOf(argv)]: ptx }, outputs: [cubin] };
    made.push(await read(outputOf(await session.run(assembled), cubin)));
  }
  return made;
}

/** Says why the toolkit's line tables may not be rewritten, if they may not. */
export async function compareLineTables(
  session: Session,
  trial: Trial,
  inputs: Record<string, Artifact>,
): Promise<string | undefined> {
  const top = session.scratch.fresh();
  const [from = '', to = ''] = PLACES.map(({ name, seconds, size }) => {
    fs.mkdirSync(`${top}/${name}`, { recursive: true });
    for (const file of Object.keys(SAMPLE_FILES).map((one) => `${top}/${name}/${one}`)) {
      fs.writeFileSync(file, ' '.repeat(size));
      fs.utimesSync(file, seconds, seconds);
    }
    return `${top}/${name}`;
  });
  const move: Move = {
    folders: [[from, to]],
    path: (file) => file.replace(from, () => to),
    stamp: stampOf,
    checksums: new Map(),
  };
  const [first, second] = [await compileIn(session, trial, inputs, from), await compileIn(session, trial, inputs, to)];
  for (const [at, output] of first.entries()) {
    const rewritten = await rewriteOutput(output, move).catch(() => undefined);
    if (!second[at]?.includes(to) || !rewritten?.equals(second[at])) return 'writes line tables of another form';
  }
  return undefined;
}
