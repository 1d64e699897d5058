/** Keys as commands name them, as a keyboard sends them, and as people read them. */
export type Stroke = Pick<KeyboardEvent, "key" | "code" | "ctrlKey" | "metaKey" | "altKey" | "shiftKey">;

const IS_MAC = /Mac|iPhone|iPad/.test(globalThis.navigator?.platform ?? "");
const partsOf = (keys: string) => keys.split(/\+(?=.)/);

export function matches(keys: string, stroke: Stroke, isMac = IS_MAC): boolean {
  const parts = partsOf(keys);
  const wanted = parts.at(-1) ?? "";
  const [mod, other] = isMac ? [stroke.metaKey, stroke.ctrlKey] : [stroke.ctrlKey, stroke.metaKey];
  // Whether a sign needs Shift depends on the keyboard.
  const isSign = /^[^a-z\d]$/.test(wanted);
  return (
    nameOf(stroke, wanted) === wanted &&
    !other &&
    mod === parts.includes("mod") &&
    stroke.altKey === parts.includes("alt") &&
    (isSign || stroke.shiftKey === parts.includes("shift"))
  );
}

/** A digit, or a letter of another script, goes by its place on the keyboard. */
function nameOf({ key, code }: Stroke, wanted: string): string {
  if (key === " ") return "space";
  const goesByPlace = /^\d$/.test(wanted) || key === "Dead" || /^[^ -~]$/.test(key);
  return ((goesByPlace && /^(?:Key|Digit)(.)$/.exec(code)?.[1]) || key).toLowerCase();
}

const CAPS = new Map(
  Object.entries({
    mod: IS_MAC ? "⌘" : "Ctrl",
    alt: IS_MAC ? "⌥" : "Alt",
    escape: "Esc",
    delete: "Del",
    arrowup: "↑",
    arrowdown: "↓",
    arrowleft: "←",
    arrowright: "→",
  }),
);

export const capsOf = (keys: string): string[] =>
  partsOf(keys).map((part) => CAPS.get(part) ?? part.charAt(0).toUpperCase() + part.slice(1));
