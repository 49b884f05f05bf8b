// The stub: C++ that cicc writes and the host compile includes, to launch and register the kernels.
import type { NvccCall } from '../nodes.ts';
import { includedBy } from './host.ts';
import type { NvccCommand } from './plan.ts';

export const isStub = (name: string): boolean => name.endsWith('.stub.c');

/** Every architecture's cicc writes a stub, and the host compile includes one of them. */
export function makesHostStub(call: NvccCall, { role, makes }: NvccCommand): boolean {
  const hosts = role === 'cicc' ? call.commands.filter((one) => one.role === 'host') : [];
  return hosts.some((host) => [...includedBy(call, host).keys()].some((file) => isStub(file) && makes.has(file)));
}

const REGISTRATION = /^static void __nv_cudaEntityRegisterCallback\( ?void \*\*(__T\d+)\) ?\{[^{}]*\}$/m;

/**
 * The function that registers the kernels names its parameter after a count of cicc's temporaries, which an edit to a
 * kernel moves. This gives the parameter a fixed name, in a form that no source has, for the digest of the stub's tokens.
 */
export const withoutCountedName = (stub: string): string =>
  stub.replace(REGISTRATION, (definition, name) =>
    definition.replace(new RegExp(`(?<=[(*])${name}(?=[,)])`, 'g'), '\0'),
  );
