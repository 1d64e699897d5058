import { useState } from "react";
import { useFlow } from "../flow/store";

/** Text as it is being typed, which need not be a valid value yet. Call `drop` on blur. */
export function useDraft(settled: string, onType: (text: string) => void) {
  const epoch = useFlow((state) => state.epoch);
  const [draft, setDraft] = useState<{ text: string; epoch: number } | null>(null);
  return {
    text: draft?.epoch === epoch ? draft.text : settled,
    type(text: string) {
      setDraft({ text, epoch });
      onType(text);
    },
    drop: () => setDraft(null),
  };
}
