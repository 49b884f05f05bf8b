// cicc in two steps: its front end, which writes LLVM bitcode, and its back end, NVVM, which turns that into PTX.
// The two modes are undocumented, so they are used only for toolkits and options with which they were compared with plain cicc.
import path from 'node:path';
import { joinCosts } from '../../drivers/join.ts';
import { type NvccTool, Refused, type Rule } from '../../drivers/nodes.ts';
import { type FrontNotes, sourcesOf } from '../../drivers/nvcc/files.ts';
import { hasKnownFileTimes, stepsAfter } from '../../drivers/nvcc/front.ts';
import { outputOf, type StepResult } from '../../engine/step.ts';
import { HERE } from '../../inputs/trace.ts';
import { verdictOn } from '../new-toolkit/verdict.ts';
import { BITCODE, LINE_INFO, splitOptions, unlistedOptions } from './cicc-options.ts';

export const ciccInHalves: Rule<NvccTool, StepResult<FrontNotes>> = {
  refuse({ call, command }) {
    const [unknown] = call.newToolkit ? [] : unlistedOptions(command.argv.slice(1));
    return unknown && `cicc's option ${unknown} was not compared`;
  },
  async run(node, next) {
    const { call, command, text } = node;
    const [cicc = '', ...args] = command.argv;
    const { whyNotSplit, added } = await verdictOn(call, command);
    if (whyNotSplit) return new Refused(whyNotSplit);
    const halves = splitOptions(args, added);
    const ptx = path.basename(args[args.indexOf('-o') + 1] ?? '');
    const argv = [cicc, ...halves.front, '-o', `${HERE}/${BITCODE}`];
    const makes = new Map([...command.makes].map(([planned, name]) => [planned, name === ptx ? BITCODE : name]));
    const name = command.name.replace('cicc', 'nvvm');
    const downstreamSteps = stepsAfter(command);
    const front = await next({
      ...node,
      command: { ...command, argv, makes },
      scheduling: { ...node.scheduling, downstreamSteps: [name, ...downstreamSteps] },
    });
    const hasLines = halves.back.includes(LINE_INFO);
    const back = await call.session.run({
      ...{ name, argv: [cicc, ...halves.back, `${HERE}/${BITCODE}`, '-o', `${HERE}/${ptx}`], env: call.env },
      ...{ inputs: { [BITCODE]: outputOf(front, BITCODE) }, outputs: [ptx], mayFail: true, quiet: true },
      ...{ key: { positional: hasLines }, generatesCode: true, downstreamSteps },
      stamps: hasLines && !hasKnownFileTimes(call) && !node.hasComparedLineTables,
      remoteInputs: { sources: hasLines && text ? sourcesOf([text]) : undefined },
    });
    if (back.status !== 0 || back.stdout + back.stderr !== '')
      return new Refused('the back end has a message, and alone cannot say where in the source it belongs');
    if (back.reused && !front.reused) call.session.engine.counters.add('device compiles cut off');
    return { ...front, ...joinCosts([front, back]), outputs: { ...front.outputs, ...back.outputs } };
  },
};
