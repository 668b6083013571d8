import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, test } from 'vitest';

const inProject = (path) => new URL(`../../${path}`, import.meta.url);
const proseOf = (page) => readFileSync(inProject(page), 'utf8').replaceAll(/^ *```.*?^ *```$/gms, '');

const manual = readdirSync(inProject('docs'), { recursive: true })
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name.replaceAll('\\', '/')}`);
/** npm always ships the first three. */
const shipped = ['README.md', 'LICENSE', 'package.json', ...JSON.parse(proseOf('package.json')).files];

function linksOf(page) {
  const targets = Array.from(proseOf(page).matchAll(/\]\((?!https?:)([^)]+)\)/g), ([, target]) => target);
  return targets.map((target) => {
    const [path, heading] = target.split('#');
    return { page, target, file: path ? posix.join(posix.dirname(page), path) : page, heading };
  });
}

/** As GitHub names them. */
const headingsOf = (page) =>
  Array.from(proseOf(page).matchAll(/^#+ (.*)$/gm), ([, title]) =>
    title
      .toLowerCase()
      .replaceAll(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const links = ['README.md', 'CHANGELOG.md', ...manual].flatMap(linksOf);
const where = ({ page, target }) => `${page}: ${target}`;

test('every link leads to a file that the package ships', () => {
  const isShipped = ({ file }) => shipped.includes(file.split('/')[0]) && existsSync(inProject(file));
  expect(links.length).toBeGreaterThan(manual.length);
  expect(links.filter((link) => !isShipped(link)).map(where)).toEqual([]);
});

test('every link to a heading finds it', () => {
  const toHeadings = links.filter(({ file, heading }) => heading && existsSync(inProject(file)));
  expect(toHeadings.filter(({ file, heading }) => !headingsOf(file).includes(heading)).map(where)).toEqual(
    [],
  );
});

test('the README links to every page', () => {
  const linked = linksOf('README.md').map(({ file }) => file);
  expect(manual.filter((page) => !linked.includes(page))).toEqual([]);
});
