// Property tests are repeatable; KILN_TEST_SEED explores other inputs.
import fc from 'fast-check';

export const SEED = Number(process.env.KILN_TEST_SEED ?? 20261);

fc.configureGlobal({ seed: SEED });
