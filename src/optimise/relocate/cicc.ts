// With line tables, cicc's bitcode holds the working folder. The PTX gets it only as the start of a relative name.
// So where every name is absolute, cicc is given a name for that folder which is the same everywhere.
import fs from 'node:fs';
import { fileHolds } from '../../base/files.ts';
import { namedMarkers } from '../../cxx/markers.ts';
import { type NvccTool, Refused, type Rule } from '../../drivers/nodes.ts';
import type { FrontNotes } from '../../drivers/nvcc/files.ts';
import { ANY_FOLDER, describesDeviceCode, isPacked, writesLineTables } from '../../drivers/nvcc/front.ts';
import type { StepResult } from '../../engine/step.ts';
import { whyNotRewritten } from './toolkit.ts';

function hasRelativeName(text: string): boolean {
  for (const { file } of namedMarkers(text)) if (!/^(\/|<(built-in|command[ -]line)>$)/.test(file)) return true;
  return false;
}

export const ciccWithoutFolder: Rule<NvccTool, StepResult<FrontNotes>> = {
  async run(given, next) {
    const { call, command, exposure, text } = given;
    const { session, env } = call;
    if (!writesLineTables(command.argv) || exposure.unknown) return next(given);
    const reason = await whyNotRewritten(call, command);
    if (reason) return new Refused(reason);
    const node = { ...given, hasComparedLineTables: true };
    if (describesDeviceCode(command) || isPacked(command) || !text || env.PWD === ANY_FOLDER) return next(node);
    if (hasRelativeName(fs.readFileSync(await session.fileOf(text), 'latin1'))) return next(node);
    const result = await next({ ...node, env: { ...env, PWD: ANY_FOLDER } });
    const [, ptx] = Object.entries(result.outputs).find(([name]) => name.endsWith('.ptx')) ?? [];
    return ptx && !fileHolds(await session.fileOf(ptx), [ANY_FOLDER])
      ? result
      : new Refused('the line tables name the working folder', node);
  },
};
