import { useSyncExternalStore } from "react";
import { usePreferences } from "./preferences";

function onWindowResize(notify: () => void): () => void {
  addEventListener("resize", notify);
  return () => removeEventListener("resize", notify);
}

/** A size chosen in a large window must still leave room for the canvas in a small one. */
function within(wanted: number, least: number, room: number) {
  const most = Math.max(least, Math.round(room));
  return { size: Math.max(least, Math.min(most, Math.round(wanted))), least, most };
}

export function useSideSize() {
  const width = useSyncExternalStore(onWindowResize, () => innerWidth);
  const chosen = usePreferences((preferences) => preferences.sideWidth);
  return {
    ...within(chosen ?? (width < 1536 ? 320 : 400), 280, width / 2),
    onResize: (sideWidth: number | null) => void usePreferences.setState({ sideWidth }),
  };
}

export function useBottomSize() {
  const height = useSyncExternalStore(onWindowResize, () => innerHeight);
  const chosen = usePreferences((preferences) => preferences.bottomHeight);
  return {
    ...within(chosen ?? height * 0.28, 96, height * 0.65),
    onResize: (bottomHeight: number | null) => void usePreferences.setState({ bottomHeight }),
  };
}
