/** Binary search: how many items pass `isBefore`, in a list where all that do come first. */
export function countLeading<T>(sorted: readonly T[], isBefore: (item: T) => boolean): number {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (isBefore(sorted[middle] as T)) low = middle + 1;
    else high = middle;
  }
  return low;
}
