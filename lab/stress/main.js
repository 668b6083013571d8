// npm run stress -- [--small] [NAME…]. Real processes, real sockets and real time, on loopback.
import '../../test/support/loopback-only.js';
import { chosenFrom, printFigures } from '../sim/lib/runner.js';

const { names, options } = chosenFrom(['crashes', 'damage', 'full-disk', 'limits', 'floods', 'soak']);
for (const name of names) {
  const { run } = await import(`./${name}.js`);
  printFigures(name, await run(options));
}
