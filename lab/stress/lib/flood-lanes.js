/** Makes `count` attempts, `width` at once. Returns how many resolved with anything but false. */
export async function attempts(count, width, attempt) {
  let [started, landed] = [0, 0];
  async function lane() {
    while (started < count) if ((await attempt(started++).catch(() => false)) !== false) landed++;
  }
  await Promise.all(Array.from({ length: width }, lane));
  return landed;
}
