// dist/worker.js, which the main process forks.
import { loadBundle } from './code-cache.ts';

await loadBundle().worker();
