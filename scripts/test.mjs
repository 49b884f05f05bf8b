// `npm test`: installs what the files in tools/ list, builds, and runs the tests. Arguments go to vitest.
import fs from 'node:fs';
import { root, run, setUp } from './setup.mjs';

const lists = await Promise.all(fs.readdirSync(`${root}/scripts/tools`).map((file) => import(`./tools/${file}`)));
setUp({ apt: lists.flatMap(({ apt }) => apt ?? []), conda: Object.assign({}, ...lists.map(({ conda }) => conda)) });
run(process.execPath, ['node_modules/vitest/vitest.mjs', 'run', ...process.argv.slice(2)], { stdio: 'inherit' });
