// Carries out deploy/Containerfile with no container engine. Each stage gets an empty folder in place of its image, and
// this machine's Node. That checks the commands and the files that they leave, and says nothing of the base image.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CONFINED, directory, run } from './scratch.js';

const ABSOLUTE_PATH = /(?<=^|[\s=])\//g;

function build(context) {
  const stages = new Map();
  let stage;
  const inStage = (text) => text.replaceAll(ABSOLUTE_PATH, `${stage.root}/`);
  const instructions = {
    FROM(text) {
      stage = { root: directory(`stage-${stages.size}`), env: {} };
      stages.set(text.split(' AS ')[1], stage);
      mkdirSync(inStage('/usr/local/bin'), { recursive: true });
    },
    WORKDIR(path) {
      stage.cwd = inStage(path);
      mkdirSync(stage.cwd, { recursive: true });
    },
    COPY(text) {
      const [, from, paths] = /^(?:--from=(\w+) )?(.*)/.exec(text);
      const sources = paths.split(' ');
      const target = sources.pop();
      for (const source of sources) {
        const to = join(stage.cwd, target, target.endsWith('/') ? source : '');
        cpSync(join(from ? stages.get(from).root : context, source), to, { recursive: true });
      }
    },
    RUN: (command) => run(stage.cwd, 'sh', ['-c', inStage(command)]),
    ENV: (text) => Object.assign(stage.env, Object.fromEntries([inStage(text).split('=')])),
    ENTRYPOINT(text) {
      stage.program = inStage(`/usr/local/bin/${JSON.parse(text)[0]}`);
    },
  };
  const file = readFileSync(join(context, 'deploy/Containerfile'), 'utf8');
  for (const [, name, text] of file.matchAll(/^([A-Z]+) (.*)/gm)) {
    if (!['VOLUME', 'USER', 'EXPOSE', 'CMD'].includes(name)) instructions[name](text);
  }
  return stage;
}

export function checkContainerfile(context) {
  const { root, cwd, env, program } = build(context);
  const waystone = (...args) => run(cwd, program, args, { ...env, ...CONFINED });
  assert.match(waystone('demo'), /Every step held/);
  const network = `neo:0:0x${'00'.repeat(20)}`;
  assert(waystone('relay', 'init', '--context', network).includes(join(root, 'data/waystone')));
  assert.match(readFileSync(join(cwd, 'web/index.html'), 'utf8'), /Waystone/);
  console.log(
    'container file: its commands leave a `waystone` that runs the demo, and keeps its data in /data',
  );
}
