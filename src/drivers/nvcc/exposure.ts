// What nvcc's options let the output of each of its commands see besides tokens.
import path from 'node:path';
import { under } from '../../base/files.ts';
import { asText } from '../../base/roots.ts';
import { configuredOptions } from '../../command/clang-config.ts';
import { type Exposure, exposureOf, exposureOfJob, widest } from '../../command/harmless-options.ts';
import { parseJobs } from '../../command/jobs.ts';
import { unsplittableOption } from '../../command/options.ts';
import { Bypass } from '../../engine/bypass.ts';
import type { Session } from '../../engine/session.ts';
import type { DriverReply } from '../ask-driver.ts';
import { dryRun } from '../dry-run.ts';
import type { NvccCall } from '../nodes.ts';
import { hasClangHost, type NvccCommand, type NvccPlan } from './plan.ts';
import { makesHostStub } from './stub.ts';

/** With a variable, a user can give the front ends or clang options that nvcc's own do not show. */
const OPTION_VARIABLES = ['CUDAFE_FLAGS', 'NVVM_FLAGS', 'CCC_OVERRIDE_OPTIONS'];
const OF_THE_DEVICE = /^(cicc|ptxas|fatbinary|nvlink)$/;
/** With this, gcc's preprocessor leaves the macros' definitions in the text, which cicc may expand again. */
const KEEPS_MACROS = /^-g(gdb)?3$/;

const runsHostCompiler = ({ role }: NvccCommand): boolean => role === 'host' || role === 'preprocess';

/** The options that clang, as the host compiler, takes from its configuration files. Only its own plan names those. */
async function configuredForHost(session: Session, plan: NvccPlan, hostRuns: NvccCall['hostRuns']): Promise<string[]> {
  const command = plan.commands.find(runsHostCompiler);
  if (!command) return [];
  // A plan for a C++ source has no front end that is told of clang.
  const isClang = hasClangHost(plan) || path.basename(command.argv[0] ?? '').includes('clang');
  const asked = hostRuns.get(command) ?? (isClang && (await dryRun(session, command.argv, plan.env, ['-###'], false)));
  const files = asked ? parseJobs(asText(asked.run.stderr)).configurations : [];
  const options = files.flatMap((file) => configuredOptions(under(session.request.cwd, file)));
  const refused = unsplittableOption(options);
  if (refused) throw new Bypass(...refused);
  return options;
}

export async function exposureOfPlan(
  session: Session,
  reply: DriverReply,
  options: string[],
  plan: NvccPlan,
  hostRuns: NvccCall['hostRuns'],
): Promise<Pick<NvccCall, 'exposure' | 'hostExposure' | 'deviceExposure'>> {
  const configured = await configuredForHost(session, plan, hostRuns);
  const received = (command: NvccCommand): string[] | undefined =>
    hostRuns.has(command) ? hostRuns.get(command)?.compilers.at(-1)?.argv : command.argv;
  const ofCommand = (command: NvccCommand): Exposure => {
    const { role, argv } = command;
    if (role === 'link') return {};
    if (!runsHostCompiler(command)) return exposureOfJob(argv);
    const args = received(command)?.slice(1);
    if (!args) return { unknown: `${argv[0]} starts no compiler that Kiln knows` };
    return exposureOf([...configured, ...args.filter((arg) => arg !== '-###')]);
  };
  const variable = OPTION_VARIABLES.find((name) => (reply.env[name] ?? plan.env[name] ?? '').trim() !== '');
  const ofVariable = variable ? { unknown: `${variable} adds options` } : {};
  const exposure = widest([ofVariable, exposureOf(options, 'nvcc'), ...plan.commands.map(ofCommand)]);
  if (exposure.unknown) return { exposure, hostExposure: exposure, deviceExposure: exposure };
  const forHost = plan.commands.filter((one) => runsHostCompiler(one) || one.role === 'cudafe');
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
