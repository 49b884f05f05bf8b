// Which failures of nvcc's steps are plainly the user's. Their messages are given as they are; after any other
// the plain compiler runs, since a step may have failed for want of something that the plain compiler would have had.

import { stripVTControlCharacters } from 'node:util';
import { statOf, under } from '../../base/files.ts';
import { blamesTheSource } from '../blame.ts';
import type { NvccCall } from '../nodes.ts';
import type { NvccCommand, Role } from './plan.ts';
import { hasClangHost } from './plan.ts';

type Judge = (status: number, text: string) => boolean;

/** "catastrophic error" and "internal error" are not of this form. */
const ofFrontEnd: Judge = (status, text) =>
  (status <= 2 || (status === 4 && /^Error limit reached\.$/m.test(text))) &&
  /^\S.*\(\d+\): error\b/m.test(text) &&
  /^(\d+ errors? detected in the compilation of |Compilation terminated)/m.test(text) &&
  !/\b(catastrophic|internal|LLVM) error/i.test(text);

const ofPtxas: Judge = (status, text) =>
  status === 255 &&
  /^ptxas (.*, line \d+; )?error +: /m.test(text) &&
  !/^ptxas .*fatal +: (?!Ptx assembly aborted due to errors)|memory allocation/im.test(text);

const ofNvlink: Judge = (status, text) =>
  status === 255 && /^nvlink error +: (Undefined reference|Multiple definition)/m.test(text);

/** GNU ld, gold, lld and mold. */
const ofLinker: Judge = (status, text) =>
  status === 1 &&
  /undefined (reference|symbol)|multiple definition|duplicate symbol|(cannot find|unable to find library) -l/.test(
    text,
  ) &&
  !/No space left|[Mm]emory exhausted|signal \d/.test(text);

const JUDGES: Partial<Record<Role, Judge>> = {
  preprocess: blamesTheSource,
  cudafe: ofFrontEnd,
  cicc: ofFrontEnd,
  ptxas: ofPtxas,
  nvlink: ofNvlink,
  host: blamesTheSource,
  link: ofLinker,
};

/**
 * Whether a failing command removes an earlier output; undefined if that is not known. nvcc's own tools leave it in place,
 * and so does gcc unless it pipes to the assembler.
 */
export function removesOutputs({ commands, hostRuns, session }: NvccCall, command: NvccCommand): boolean | undefined {
  if (command.role !== 'host' || !command.finals.some((final) => statOf(under(session.request.cwd, final))))
    return false;
  const planned = hostRuns.get(command);
  const received = planned ? planned.wrappers && planned.compilers.at(-1)?.argv : command.argv;
  const options = commands.flatMap(({ argv }) => argv);
  if (!received) return undefined;
  if (hasClangHost({ commands })) return true;
  return options.some((arg) => arg.startsWith('--gnu_version=')) ? received.includes('-pipe') : undefined;
}

export const isUsersError = (role: Role, status: number, stderr: string): boolean =>
  JUDGES[role]?.(status, stripVTControlCharacters(stderr)) ?? false;

/** For a run of the whole command, which does not say what step failed. `statuses` are those that the step may have had. */
export const blamesAnyStep = (statuses: number[], stderr: string): boolean =>
  (Object.keys(JUDGES) as Role[]).some((role) => statuses.some((status) => isUsersError(role, status, stderr)));
