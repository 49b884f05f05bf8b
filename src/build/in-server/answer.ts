// The server's end of a build.
import { loadSettings } from '../../base/config.ts';
import { asBytes } from '../../base/roots.ts';
import type { Served } from '../../engine/call.ts';
import type { Declined, Engine, Reply, Request } from '../../engine/types.ts';
import type { BuildRpc } from '../rpc.ts';
import { runAction } from './steps.ts';
import { checkUpToDate, markUpToDate } from './up-to-date.ts';

type Answerers = {
  [Topic in keyof BuildRpc]: (
    engine: Engine,
    request: Request,
    question: BuildRpc[Topic]['ask'],
  ) => Promise<BuildRpc[Topic]['answer'] | Declined>;
};

const ANSWERERS: Answerers = {
  step: runAction,
  checkUpToDate: (engine, request, question) =>
    checkUpToDate({ engine, request, settings: loadSettings(request.env, request.cwd) }, question),
  markUpToDate: (engine, request, question) =>
    markUpToDate({ engine, request, settings: loadSettings(request.env, request.cwd) }, question),
};

/** A build that is declined runs the plain tool. */
export async function serveBuild(engine: Engine, request: Request): Promise<Served<Reply>> {
  const [topic, question = ''] = request.argv;
  // Messages are parsed and shown later, so they must have no colours.
  const plain = { ...request, columns: undefined };
  const answer = await ANSWERERS[topic as keyof BuildRpc](engine, plain, JSON.parse(question));
  if (typeof answer === 'object' && 'reason' in answer) return { answer };
  return { answer: { status: 0, stdout: asBytes(JSON.stringify(answer)), stderr: '' } };
}
