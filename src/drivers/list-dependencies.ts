// A call with `-M` or `-MM`, which gives a dependency rule in place of an object. The command runs unchanged, and its
// trace gives the facts. The rule's paths follow the checkout, as a dependency file's do.
import fs from 'node:fs';
import { statOf, under } from '../base/files.ts';
import { asText, bytesIn } from '../base/roots.ts';
import { Bypass } from '../engine/bypass.ts';
import type { Built } from '../engine/whole-result.ts';
import { isCallersStream, USES_STREAM } from '../inputs/streams.ts';
import type { DriverReply } from './ask-driver.ts';
import { blamesTheSource } from './blame.ts';
import { withoutHalfOutputs } from './in-place.ts';
import type { CompilerCall } from './nodes.ts';

/**
 * Whether each line is a rule for make. With `-MD` clang prints the preprocessed text as well, and with `-dM` gcc prints
 * the macros. NUL marks a root in stored text.
 */
const hasOnlyRules = (text: string): boolean =>
  text.split(/(?<!\\)\n/).every((line) => /^$|^# __CLANG_OFFLOAD_BUNDLE__|^[^#].*?:(\s|$)/s.test(line)) &&
  !text.includes('\0');

/** `files` are those that the plan writes. With none, the rule is printed. */
export async function listDependencies(
  { session, argv }: CompilerCall,
  reply: DriverReply,
  files: string[],
  verbatimTargets: string[],
): Promise<Built> {
  const { cwd, env } = session.request;
  const writes = [...new Set(files.map((file) => under(cwd, file)))];
  const stream = writes.find((file) => isCallersStream(session.resolver, file) || statOf(file)?.isFile() === false);
  if (stream) throw new Bypass(USES_STREAM, stream);
  const { status, stdout, stderr, cpuMs, reused } = await withoutHalfOutputs(writes, () =>
    session.run({
      ...{ name: 'dependencies', argv, env, writes, outputsWithLineMarkers: writes, mayFail: true },
      followsSearchPath: true,
      explainsWrappers: reply.predicts,
    }),
  );
  const ended = { status, stdout, stderr, cpuMs, reused, inPlace: true, outputs: [] };
  if (status !== 0 && !blamesTheSource(status, stderr))
    throw new Bypass('the compile failed', asText(stderr).slice(0, 300));
  if (status !== 0) return ended;
  const outputs = writes.filter(fs.existsSync).map((path) => ({ path, content: fs.readFileSync(path) }));
  const areRules =
    outputs.length === writes.length && [stdout, ...outputs.map(({ content }) => bytesIn(content))].every(hasOnlyRules);
  return areRules
    ? { ...ended, outputs, verbatimTargets, printsDependencies: true }
    : { ...ended, uncacheableReason: 'unfamiliar plan' };
}
