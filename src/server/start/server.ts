// dist/server.js, which native/client/start.c starts.
import { loadBundle } from './code-cache.ts';

await loadBundle().server();
