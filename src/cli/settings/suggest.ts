function pairsOf(name: string): Set<string> {
  const letters = name.toLowerCase().replaceAll(/^waystone|[^a-z]/g, '');
  return new Set(Array.from(letters.slice(1), (letter, at) => letters[at] + letter));
}

/** Ends a message about an unknown name with the known ones that have most of its pairs of letters. */
export function suggest(name: string, known: readonly string[]): string {
  const pairs = [...pairsOf(name)];
  const shared = known.map((candidate) => pairs.filter((pair) => pairsOf(candidate).has(pair)).length);
  const most = Math.max(...shared);
  if (most <= pairs.length / 2) return 'a command run with --help lists its settings';
  return `did you mean ${known.filter((_, at) => shared[at] === most).join(' or ')}?`;
}
