import { existsSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { describeIfPresent } from '../support/shared-data.ts';
import { tempDir } from '../support/temp-dir.ts';

const QUIET = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--no-first-run',
  '--no-proxy-server',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
];

const executablePath =
  process.env.CHROMIUM ||
  (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)))
    .find((path) => existsSync(path));

function programIn(namespace) {
  const path = join(tempDir(), 'chromium');
  writeFileSync(path, `#!/bin/sh\nexec ip netns exec ${namespace} '${executablePath}' "$@"\n`, {
    mode: 0o755,
  });
  return path;
}

/** A browser that can reach nothing but loopback: this machine's, or that of a network namespace. */
export async function launchChromium(namespace = undefined) {
  const { chromium } = await import('playwright-core');
  return chromium.launch({ executablePath: namespace ? programIn(namespace) : executablePath, args: QUIET });
}

/**
 * A suite that is given `open(url, { namespace, ...contextOptions })`. A test fails if its page throws, breaks its own policy, or
 * requests anything from another origin.
 */
export function describeInBrowser(name, suite) {
  describeIfPresent(executablePath, 'Chromium, on PATH or named by CHROMIUM', name, () => {
    let browser;
    beforeAll(async () => {
      browser = await launchChromium();
    });
    afterAll(() => browser?.close());

    suite(async (url, { namespace, ...options } = {}) => {
      const own = namespace && (await launchChromium(namespace));
      const page = await (own ?? browser).newPage(options);
      const faults = [];
      onTestFinished(async () => {
        await (own ?? page).close();
        expect(faults).toEqual([]);
      });
      page.on('pageerror', (error) => faults.push(error.message));
      page.on('console', (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
      page.on('request', (request) => new URL(request.url()).origin === url || faults.push(request.url()));
      await page.goto(url);
      await page.locator('main').waitFor();
      return page;
    });
  });
}
