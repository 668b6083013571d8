import { WaystoneError } from 'waystone/relay';

const [PUT_VALUE, GET_VALUE] = [0, 1];

/** What an honest relay may do with a request. Nothing means that it answers as usual. */
const FAULTS = {
  reset: () => Promise.reject(new WaystoneError('limit', 'too many requests')),
  hang: () => new Promise(() => {}),
  // Its store is full, so it serves what it has and takes nothing.
  decline: ({ type, key }) => type === PUT_VALUE && Promise.resolve({ type, key }),
};

/** From now on the relay treats this share of reads and writes so. It still shakes hands and answers FIND_NODE. */
export function spoil(sim, { service }, fault, percent = 100) {
  const { answer } = service;
  const chances = Array.from({ length: 100 }, (_, at) => at < percent);
  service.answer = (remote, request) => {
    const isSpoilt = [PUT_VALUE, GET_VALUE].includes(request.type) && sim.pick(chances);
    return (isSpoilt && FAULTS[fault](request)) || answer(remote, request);
  };
}
