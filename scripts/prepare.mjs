// npm's `prepare`: builds dist/. An install from a git URL arrives without the tools for that.
import fs from 'node:fs';
import { installNodePackages, root, run } from './setup.mjs';

if (!fs.existsSync(`${root}/node_modules/esbuild`)) installNodePackages();
// npm's `install` builds the C programs, on the machine that runs them.
run(process.execPath, ['scripts/build.mjs', '--no-native']);
