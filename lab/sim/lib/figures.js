export const percent = (share) => `${Number((share * 100).toFixed(2))}%`;

export const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** The share of `outcomes` that are true. With `atLeast`, the figure can miss. */
export function shareOf(label, outcomes, atLeast) {
  const passed = outcomes.filter(Boolean).length;
  const value = `${percent(passed / outcomes.length)} (${passed} of ${outcomes.length})`;
  if (atLeast === undefined) return { label, value };
  return {
    label: `${label}, at least ${percent(atLeast)}`,
    value,
    holds: passed / outcomes.length >= atLeast,
  };
}

/** What a relay scenario returns: its figures, and those that every scenario must show. */
export function outcomeOf({ audit, fingerprint }, figures) {
  const { invalidValues, fallenFloors, checks } = audit;
  const safety = {
    label: 'Invalid values stored or returned; floors that fell',
    value: `${invalidValues}; ${fallenFloors} (in ${checks} checks)`,
    holds: invalidValues === 0 && fallenFloors === 0 && checks > 0,
  };
  return { figures: [...figures, safety], fingerprint };
}
