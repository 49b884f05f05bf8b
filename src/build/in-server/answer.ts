// The server's end of a build.
import { loadSettings } from '../../base/config.ts';
import { asBytes } from '../../base/roots.ts';
import type { Compiled, Declined } from '../../drivers/compile.ts';
import { decline } from '../../drivers/decline.ts';
import type { Engine } from '../../engine/engine.ts';
import type { Request } from '../../engine/session.ts';
import type { BuildRpc } from '../rpc.ts';
import { recordedCheck, recordedMark, recordedStep } from './record.ts';

type Answerers = {
  [Topic in keyof BuildRpc]: (
    engine: Engine,
    request: Request,
    question: BuildRpc[Topic]['ask'],
  ) => Promise<BuildRpc[Topic]['answer'] | Declined>;
};

const ANSWERERS: Answerers = { checkUpToDate: recordedCheck, step: recordedStep, markUpToDate: recordedMark };

/** Never fails: a build that is declined runs the plain tool. */
export async function answerBuild(engine: Engine, request: Request): Promise<Compiled | Declined> {
  const [topic, question = ''] = request.argv;
  try {
    if (loadSettings(request.env, request.cwd).disable) return { reason: 'disabled' };
    // Messages are parsed and shown later, so they must have no colours.
    const plain = { ...request, columns: undefined };
    const answer = await ANSWERERS[topic as keyof BuildRpc](engine, plain, JSON.parse(question));
    if (typeof answer === 'object' && 'reason' in answer) return answer;
    return { status: 0, stdout: asBytes(JSON.stringify(answer)), stderr: '' };
  } catch (error) {
    return decline(engine, request, error);
  }
}
