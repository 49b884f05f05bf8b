// dist/write-code-cache.js. A build runs it with the Node that is to run the server.
import { writeCodeCache } from './code-cache.ts';

writeCodeCache();
