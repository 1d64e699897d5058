import { useEffect } from "react";
import { loadModels, loadOverview, useModels } from "../project/models";

/** For a view that shows models: while it is open, the connected providers are asked for theirs. */
export function useListedModels() {
  const state = useModels();
  useEffect(() => void loadOverview(), []);
  useEffect(() => {
    if (state.overview) loadModels();
  }, [state.overview]);
  return state;
}
