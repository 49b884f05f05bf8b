// `npm test`: installs the tools of the groups that are to run (test/groups.mjs), builds, and runs the tests.
// Arguments go to Vitest. Unless they name files or groups, the quick group runs.
import { GROUPS } from '../test/groups.mjs';
import { installNodePackages, root, run, setUp } from './setup.mjs';
import { COMPILERS } from './tools.mjs';

installNodePackages();
const { createVitest, parseCLI } = await import('vitest/node');

const given = process.argv.slice(2);
const { filter, options } = parseCLI(['vitest', 'run', ...given]);
const isChosen = filter.length > 0 || options.project !== undefined;

const vitest = await createVitest('test', { root, watch: false, project: isChosen ? options.project : 'quick' });
const files = await vitest.getRelevantTestSpecifications(filter);
await vitest.close();

setUp(COMPILERS, ...files.flatMap(({ project }) => GROUPS[project.name].needs));
const args = isChosen ? given : ['--project=quick', ...given];
run(process.execPath, ['node_modules/vitest/vitest.mjs', 'run', ...args], { stdio: 'inherit' });
