import fs from 'node:fs';
import path from 'node:path';

export const REPOSITORY = path.resolve(import.meta.dirname, '../..');

/** A folder of samples from toolchains and projects that the tests do not install. Their tests are skipped without it. */
export const SHARED = process.env.KILN_SHARED_DIR;

/** The shipped command. KILN_TEST_DIST points the tests at a build made with `scripts/build.mjs DIR`. */
export const KILN = path.resolve(REPOSITORY, process.env.KILN_TEST_DIST ?? 'dist', 'kiln');

export const buildId = () => /kiln_client" (\w+)/.exec(fs.readFileSync(KILN, 'utf8'))[1];
