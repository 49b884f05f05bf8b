// What nvcc's options let the output of each of its commands see besides tokens.
import { type Exposure, exposureOf, exposureOfJob, widest } from '../../command/harmless-options.ts';
import type { DriverReply } from '../ask-driver.ts';
import type { NvccCall } from '../nodes.ts';
import type { NvccCommand, NvccPlan } from './plan.ts';
import { makesHostStub } from './stub.ts';

/** With a variable, a user can give the front ends options that nvcc's own do not show. */
const FRONT_END_FLAGS = ['CUDAFE_FLAGS', 'NVVM_FLAGS'];
const OF_THE_DEVICE = /^(cicc|ptxas|fatbinary|nvlink)$/;
/** With this, gcc's preprocessor leaves the macros' definitions in the text, which cicc may expand again. */
const KEEPS_MACROS = /^-g(gdb)?3$/;

export function exposureOfPlan(
  reply: DriverReply,
  options: string[],
  plan: NvccPlan,
  hostRuns: NvccCall['hostRuns'],
): Pick<NvccCall, 'exposure' | 'hostExposure' | 'deviceExposure'> {
  const received = (command: NvccCommand): string[] | undefined =>
    hostRuns.has(command) ? hostRuns.get(command)?.compilers.at(-1)?.argv : command.argv;
  const ofCommand = (command: NvccCommand): Exposure => {
    const { role, argv } = command;
    if (role === 'link') return {};
    if (role !== 'host' && role !== 'preprocess') return exposureOfJob(argv);
    const args = received(command)?.slice(1);
    if (!args) return { unknown: `${argv[0]} starts no compiler that Kiln knows` };
    return exposureOf(args.filter((arg) => arg !== '-###'));
  };
  const variable = FRONT_END_FLAGS.find((name) => (reply.env[name] ?? plan.env[name] ?? '').trim() !== '');
  const ofVariable = variable ? { unknown: `${variable} adds options` } : {};
  const exposure = widest([ofVariable, exposureOf(options, 'nvcc'), ...plan.commands.map(ofCommand)]);
  if (exposure.unknown) return { exposure, hostExposure: exposure, deviceExposure: exposure };
  const forHost = plan.commands.filter(({ role }) => role === 'preprocess' || role === 'cudafe' || role === 'host');
  const forDevice = plan.commands.filter(
    (one) => OF_THE_DEVICE.test(one.role) || received(one)?.some((arg) => KEEPS_MACROS.test(arg)),
  );
  return { exposure, hostExposure: widest(forHost.map(ofCommand)), deviceExposure: widest(forDevice.map(ofCommand)) };
}

export function exposureOfCommand(call: NvccCall, command: NvccCommand): Exposure {
  if (OF_THE_DEVICE.test(command.role)) return call.deviceExposure;
  const made = [...command.makes.keys()];
  const cicc = call.commands.find(({ role, reads }) => role === 'cicc' && made.some((file) => reads.has(file)));
  if (command.role !== 'preprocess' || !cicc) return call.hostExposure;
  // The host's debug information holds names from the stub, which any declaration in the text may renumber.
  return makesHostStub(call, cicc) ? call.exposure : call.deviceExposure;
}
