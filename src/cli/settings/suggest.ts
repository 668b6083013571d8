const MAX_EDITS = 2;

const wordsOf = (name: string): string[] =>
  name
    .toLowerCase()
    .replace(/^waystone_/, '')
    .split(/[^a-z\d]+/);

/** Levenshtein's distance. */
function editsBetween(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, at) => at);
  for (const letter of a) {
    let left = Number.POSITIVE_INFINITY;
    row = row.map((above, at, previous) => {
      const diagonal = (previous[at - 1] ?? Number.POSITIVE_INFINITY) + Number(letter !== b[at - 1]);
      left = Math.min(above + 1, left + 1, diagonal);
      return left;
    });
  }
  return row[b.length] as number;
}

/** The known names that this one most likely misspells, or gives without their section. */
export function nearMisses(name: string, known: readonly string[]): string[] {
  const typed = wordsOf(name).join('');
  const edits = known
    .map(wordsOf)
    .map((words) => Math.min(...[words, words.slice(1)].map((part) => editsBetween(typed, part.join('')))));
  // Two edits turn almost any short word into another.
  const fewest = Math.min(...edits, MAX_EDITS, Math.floor((typed.length + 1) / 3));
  return known.filter((_, at) => edits[at] === fewest);
}

export function noSuchSetting(suggestions: readonly string[]): string {
  const advice =
    suggestions.length > 0
      ? `did you mean ${suggestions.join(' or ')}?`
      : 'a command run with --help lists its settings';
  return `there is no such setting; ${advice}`;
}
