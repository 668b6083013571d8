export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/**
 * Times each contender's `run`, which does `units` of work, after warming up. Contenders take
 * turns, so that the machine's drift falls on all alike. CPU time is summed over a contender's processes.
 * It is a mean, since a median would leave out the rounds in which garbage is collected.
 */
export async function compare(contenders, { rounds = 7, warmUps = 1 } = {}) {
  const samples = contenders.map(() => []);
  for (let round = -warmUps; round < rounds; round++) {
    for (const [index, contender] of contenders.entries()) {
      const sample = await timeOnce(contender);
      if (round >= 0) samples[index].push(sample);
    }
  }
  return samples.map((taken) => ({
    perSecond: median(taken.map(({ perSecond }) => perSecond)),
    cpuMsEach: taken.reduce((sum, { cpuMsEach }) => sum + cpuMsEach, 0) / rounds,
  }));
}

export async function timeOnce({ processes, units, prepare, run }) {
  await prepare?.();
  const cpuMs = async () =>
    (await Promise.all(processes.map((each) => each.cpuMs()))).reduce((a, b) => a + b);
  const cpuBeforeMs = await cpuMs();
  const beganMs = performance.now();
  await run();
  const wallMs = performance.now() - beganMs;
  return { perSecond: (units * 1000) / wallMs, cpuMsEach: ((await cpuMs()) - cpuBeforeMs) / units };
}

/** Calls `work` `count` times, with `width` calls under way at once. */
export async function inFlight(width, count, work) {
  let started = 0;
  const lane = async () => {
    while (started < count) await work(started++);
  };
  await Promise.all(Array.from({ length: width }, lane));
}

export const figure = (value) => Number(value.toPrecision(3)).toLocaleString('en');

export const describeRate = ({ perSecond, cpuMsEach }, unit) =>
  `${figure(perSecond)} ${unit}/s, ${figure(cpuMsEach)} CPU ms each`;
