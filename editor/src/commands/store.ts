/** Which of the keyboard's dialogs is open. */
import { create } from "zustand";

export const useCommandDialog = create<{ open: "palette" | "keys" | "wiring" | null }>(() => ({ open: null }));

export const openCommandPalette = () => useCommandDialog.setState({ open: "palette" });
export const openKeyList = () => useCommandDialog.setState({ open: "keys" });
export const openWiring = () => useCommandDialog.setState({ open: "wiring" });
export const closeCommandDialog = () => useCommandDialog.setState({ open: null });
