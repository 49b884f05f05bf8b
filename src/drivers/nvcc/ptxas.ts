// ptxas, whose line tables hold the size and time of each source. The sizes follow from the contents, which are
// facts. The times are not: a cubin that is reused gets the present ones.
import fs from 'node:fs';
import { bytesIn } from '../../base/roots.ts';
import { setTime, timeFieldsOf } from '../../binary/line-tables.ts';
import { seesMoreThanTokens } from '../../command/harmless-options.ts';
import { timesFrom } from '../../engine/file-times.ts';
import { outputOf, type Step } from '../../engine/step.ts';
import type { NvccCall } from '../nodes.ts';
import { type NvccDone, sourcesOf } from './files.ts';
import { hasKnownFileTimes } from './front.ts';

export async function ptxas(call: NvccCall, planned: Step): Promise<NvccDone> {
  const { session } = call;
  const hasLineTables = seesMoreThanTokens(call.deviceExposure) !== undefined;
  const remoteInputs = { sources: hasLineTables ? sourcesOf(planned.inputs ?? {}) : undefined };
  const step = { ...planned, key: {}, generatesCode: true, remoteInputs };
  const [name, another] = step.outputs ?? [];
  if (!hasLineTables || !hasKnownFileTimes(call) || !name || another) return session.run(step);
  const result = await session.run({ ...step, stamps: false });
  const cubin = fs.readFileSync(await session.fileOf(outputOf(result, name)));
  const timeOf = timesFrom(session.request.cwd);
  const fields = timeFieldsOf(cubin).filter(({ seconds }) => seconds !== 0);
  const fileTimes = fields.map(({ file }): [string, number] => [file, timeOf(file)]);
  const outdated = fields.filter(({ file, seconds }) => timeOf(file) !== seconds);
  if (outdated.length === 0) return { ...result, fileTimes };
  if (!outdated.every((field) => setTime(field, timeOf(field.file))))
    return { ...(await session.run(planned)), fileTimes };
  return { ...result, fileTimes, outputs: { [name]: session.artifactFrom(bytesIn(cubin)) } };
}
