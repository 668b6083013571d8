import { expect } from 'vitest';

export const BLOCK = 'Block number or hash';
export const PHONE = { viewport: { width: 360, height: 640 }, hasTouch: true };

export const expectText = (page, selector, options) =>
  expect.poll(() => page.locator(selector).innerText(), options);

export async function lookUp(page, label, text) {
  await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press('Enter');
}
