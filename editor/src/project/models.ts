import { create } from "zustand";

interface Models {
  /** As `provider:name`. */
  models: string[];
  defaultModel: string | null;
  /** Asks the connected providers, unless that has been done. */
  load(): void;
}

export const useModels = create<Models>(() => ({ models: [], defaultModel: null, load() {} }));
