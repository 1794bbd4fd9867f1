// Runs the server's bundle with the code that V8 compiled for it at build time. Another version of Node compiles anew.
import { readFileSync } from 'node:fs';
import { Script } from 'node:vm';
import { builtFile } from '../../native/load-addon';

const filename = builtFile('server.js');
const script = new Script(readFileSync(filename, 'latin1'), {
  filename,
  cachedData: readFileSync(builtFile('server.cache')),
});
script.runInThisContext()(require, __dirname);
