/** The catalogue's types, in the order and the words that the palettes list them in. */
import type { NodeType } from "../api/types";

const CATEGORIES = ["Models", "Control", "Tools", "Data", "Actions"];
/** These lead their categories. The rest follow by name. */
const COMMON = ["agent", "llm", "user_input", "end", "conditional", "switch", "tool", "toolset", "prompt", "http"];

export interface Offer {
  type: NodeType;
  title: string;
  group: string;
  keywords: string[];
  /** The first sentence of the type's help. */
  help: string;
}

const rankIn = (order: string[], name: string) => (order.includes(name) ? order.indexOf(name) : order.length);

export function offersOf(types: readonly NodeType[]): Offer[] {
  return [...types]
    .sort(
      (one, other) =>
        rankIn(CATEGORIES, one.category) - rankIn(CATEGORIES, other.category) ||
        one.category.localeCompare(other.category) ||
        rankIn(COMMON, one.type) - rankIn(COMMON, other.type) ||
        one.label.localeCompare(other.label),
    )
    .map((type) => ({
      type,
      title: type.label,
      group: type.category,
      keywords: [...type.keywords, type.type, type.category],
      help: (type.help.split(/(?<=\.)\s|\n\n/)[0] ?? "").replaceAll("`", ""),
    }));
}
