// Reading extra certificates can triple the time that Node takes to start. Only npm's downloads need them.
import { expect } from 'vitest';

if (!expect.getState().testPath.endsWith('/install.test.ts')) delete process.env.NODE_EXTRA_CA_CERTS;
