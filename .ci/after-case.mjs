// Prints a case's hit count, so that hits are judged by Kiln's counters rather than by the clock.
import { execFileSync } from 'node:child_process';

console.log(JSON.parse(execFileSync('kiln', ['stats', '--json'])).hits);
execFileSync('kiln', ['server', 'stop']);
