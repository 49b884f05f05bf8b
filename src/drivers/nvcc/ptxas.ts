// ptxas, whose line tables hold the size and time of each source. The sizes follow from the contents, which are
// facts. The times are not: a cubin that is reused gets the present ones.
import fs from 'node:fs';
import { bytesIn } from '../../base/roots.ts';
import { setTime, timeFieldsOf } from '../../binary/line-tables.ts';
import { timesFrom } from '../../engine/file-times.ts';
import { outputOf, type Step, type StepResult } from '../../engine/step.ts';
import { hasKnownFileTimes, type NvccCompile } from './front.ts';

export async function ptxas(build: NvccCompile, planned: Step): Promise<StepResult> {
  const { session, exposure, sources, fileTimes } = build;
  const remoteInputs = { sources: exposure !== 'none' ? sources : undefined };
  const step = { ...planned, key: {}, generatesCode: true, remoteInputs };
  const [name, another] = step.outputs ?? [];
  if (exposure === 'none' || !hasKnownFileTimes(build) || !name || another) return session.run(step);
  const result = await session.run({ ...step, stamps: false });
  const cubin = fs.readFileSync(await session.fileOf(outputOf(result, name)));
  const timeOf = timesFrom(session.request.cwd);
  const fields = timeFieldsOf(cubin).filter(({ seconds }) => seconds !== 0);
  for (const { file } of fields) fileTimes.set(file, timeOf(file));
  const outdated = fields.filter(({ file, seconds }) => fileTimes.get(file) !== seconds);
  if (outdated.length === 0) return result;
  if (!outdated.every((field) => setTime(field, fileTimes.get(field.file) ?? -1))) return session.run(planned);
  return { ...result, outputs: { [name]: session.artifactFrom(bytesIn(cubin)) } };
}
