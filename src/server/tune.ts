// V8's defaults suit a program that runs the same code for hours. Most of a server's code runs a few times for each
// compile, and optimising it took a third of the server's CPU time. The hot loops are still optimised.
import v8 from 'node:v8';

const [major = 0, minor = 0] = process.versions.v8.split('.').map(Number);
/** V8 11.4 began to count calls, and no longer bytecode. Each threshold is about 15 times its default. */
const THRESHOLDS =
  major === 11 && minor < 4
    ? ['--interrupt-budget=1000000']
    : ['--invocation-count-for-maglev=6000', '--invocation-count-for-turbofan=45000'];

/** Call once the modules are loaded: under changed flags Node compiles its own afresh. V8 ignores a flag that it lacks. */
export function tuneForShortWork(): void {
  for (const flag of THRESHOLDS) v8.setFlagsFromString(flag);
}
