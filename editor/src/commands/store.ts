/** Which of the dialogs and menus of commands is open. */
import { create } from "zustand";
import type { Point } from "../api/types";
import type { End } from "../flow/ports";

interface CommandDialog {
  open: "palette" | "keys" | "wiring" | null;
  /** While wiring, the socket that was chosen first. */
  from?: End;
  /** The node that its wire was dropped on. */
  onto?: string;
}

export const useCommandDialog = create<CommandDialog>(() => ({ open: null }));

export const openCommandPalette = () => useCommandDialog.setState({ open: "palette" });
export const openKeyList = () => useCommandDialog.setState({ open: "keys" });
export const openWiring = (from?: End, onto?: string) => useCommandDialog.setState({ open: "wiring", from, onto });
export const closeCommandDialog = () => useCommandDialog.setState({ open: null });

/** Where in the window the selection's menu is open. */
export const useContextMenu = create<{ at: Point | null }>(() => ({ at: null }));
