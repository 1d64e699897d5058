import { useState } from "react";
import { messageOf, ok } from "../api/client";
import type { Schemas } from "../api/types";
import { forgetModels, showOverview } from "../project/models";

type Asked = Parameters<typeof ok<Schemas["SettingsChanged"]>>[0];

interface Outcome {
  notes: string[];
  failure: string | null;
}

/** Sends a change to the settings, and holds what the server said of it. */
export function useChange() {
  const [isBusy, setBusy] = useState(false);
  const [outcome, setOutcome] = useState<Outcome>({ notes: [], failure: null });

  /** Whether it was saved. The models of `provider` are then listed again, which tries its key. */
  async function send(asked: Asked, provider?: string): Promise<boolean> {
    setBusy(true);
    try {
      const { overview, notes } = await ok(asked);
      if (provider) forgetModels(provider);
      showOverview(overview);
      setOutcome({ notes, failure: null });
      return true;
    } catch (error) {
      setOutcome({ notes: [], failure: messageOf(error) });
      return false;
    } finally {
      setBusy(false);
    }
  }

  return { isBusy, outcome, send, dismiss: () => setOutcome({ notes: [], failure: null }) };
}

export type Change = ReturnType<typeof useChange>;
