import { useEffect, useEffectEvent, useState } from "react";
import { spelled, spotAt } from "./caret";
import { type Completion, candidates, matching } from "./completions";

export type TextBox = HTMLInputElement | HTMLTextAreaElement;

const MOVES: Record<string, number> = { ArrowDown: 1, ArrowUp: -1 };
const LEAVES = ["ArrowLeft", "ArrowRight", "Home", "End", "PageUp", "PageDown"];

/** Typing or Ctrl+Space opens the list, and moving the caret closes it. */
export function useCompletions(box: TextBox, nodeId: string, text: string, isCondition: boolean) {
  const [isWanted, setWanted] = useState(false);
  const [chosen, setChosen] = useState(0);
  const [found, setFound] = useState<{ place: string; all: Completion[] }>();
  const spot = isWanted ? spotAt(text, box.selectionStart ?? 0, isCondition) : undefined;
  const [kind, holder] = [spot?.kind, spot?.holder ?? ""];
  const options = spot && found?.place === `${kind} ${holder}` ? matching(found.all, spot.typed) : [];
  const active = Math.min(chosen, options.length - 1);

  useEffect(() => {
    if (!kind) return;
    let isCurrent = true;
    const take = (all: Completion[]) => isCurrent && setFound({ place: `${kind} ${holder}`, all });
    // The preview beneath asks the same server, and says what is wrong.
    candidates(nodeId, kind, holder).then(take, () => take([]));
    return () => {
      isCurrent = false;
    };
  }, [nodeId, kind, holder]);

  function accept(option: Completion | undefined) {
    if (!spot || !option) return;
    const word = (/\{[{%]$/.test(text.slice(0, spot.from)) ? " " : "") + spelled(spot, option.name);
    box.setRangeText(word + spot.closing, spot.from, spot.to);
    box.setSelectionRange(spot.from + word.length, spot.from + word.length);
    box.dispatchEvent(new Event("input", { bubbles: true }));
    setWanted(false);
  }

  const onKey = useEffectEvent((event: KeyboardEvent) => {
    const move = MOVES[event.key];
    if (event.isComposing) return;
    if (event.ctrlKey && event.key === " ") setWanted(true);
    else if (LEAVES.includes(event.key) || (move && !options.length)) return setWanted(false);
    else if (!options.length) return;
    else if (move) setChosen((active + move + options.length) % options.length);
    else if (event.key === "Enter" || (event.key === "Tab" && !event.shiftKey)) accept(options[active]);
    else if (event.key === "Escape") setWanted(false);
    else return;
    event.preventDefault();
    event.stopPropagation();
  });

  useEffect(() => {
    const listening = new AbortController();
    const { signal } = listening;
    const onInput = (event: Event) => {
      if (event.target !== box) return;
      setWanted(true);
      setChosen(0);
    };
    box.addEventListener("keydown", (event) => onKey(event as KeyboardEvent), { signal });
    box.addEventListener("pointerdown", () => setWanted(false), { signal });
    // After React has had it: a render before that would put the old text back.
    document.addEventListener("input", onInput, { signal });
    return () => listening.abort();
  }, [box]);

  return { options, active, accept };
}
