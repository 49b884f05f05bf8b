// The server's end of a build. A step that is declined runs with the plain tool.
import { loadSettings } from '../../base/config.ts';
import type { Answerers } from '../../engine/call.ts';
import type { BuildRpc } from '../rpc.ts';
import { runAction } from './steps.ts';
import { checkUpToDate, markUpToDate } from './up-to-date.ts';

export const BUILD_ANSWERERS: Answerers<BuildRpc> = {
  // Messages are parsed and shown later, so they must have no colours.
  step: async (engine, request, action) => ({
    answer: await runAction(engine, { ...request, columns: undefined }, action),
  }),
  checkUpToDate: async (engine, request, question) => ({
    answer: await checkUpToDate({ engine, request, settings: loadSettings(request.env, request.cwd) }, question),
  }),
  markUpToDate: async (engine, request, question) => ({
    answer: await markUpToDate({ engine, request, settings: loadSettings(request.env, request.cwd) }, question),
  }),
};
