import { execSync } from 'node:child_process';

/** The programs that tests start run the build, which starts several times faster than a transpiler. */
export function setup() {
  execSync('npm run -s build -- --noCheck', { stdio: 'inherit' });
}
