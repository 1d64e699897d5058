export interface Findable {
  title: string;
  /** Other names for it. The earlier ones count for more. */
  keywords?: readonly string[];
  help?: string;
}

const plain = (text: string) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const wordsOf = (text: string) => plain(text).match(/[\p{L}\p{N}]+/gu) ?? [];

/** Those that match every word of the query, the best first. */
export function search<T extends Findable>(items: readonly T[], query: string): T[] {
  const words = wordsOf(query);
  if (!words.length) return query.trim() ? items.filter(({ title }) => title.includes(query.trim())) : [...items];
  const scored = items.flatMap((item) => {
    const scores = words.map((word) => scoreOf(item, word));
    const whole = wordsOf(item.title).join() === words.join() ? 100 : 0;
    return scores.includes(0) ? [] : [{ item, score: scores.reduce((sum, each) => sum + each, whole) }];
  });
  return scored.sort((one, other) => other.score - one.score).map(({ item }) => item);
}

function scoreOf({ title, keywords = [], help = "" }: Findable, word: string): number {
  const begins = (text: string) => wordsOf(text).some((each) => each.startsWith(word));
  if (plain(title).startsWith(word)) return 60;
  if (begins(title)) return 50;
  const rank = keywords.findIndex(begins);
  if (rank >= 0) return 40 - Math.min(rank, 15);
  if (plain(title).includes(word)) return 20;
  return word.length > 2 && begins(help) ? 10 : 0;
}
