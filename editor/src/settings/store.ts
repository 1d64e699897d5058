import { create } from "zustand";

export const useSettingsDialog = create(() => ({ isOpen: false }));

export const openSettings = () => useSettingsDialog.setState({ isOpen: true });
export const closeSettings = () => useSettingsDialog.setState({ isOpen: false });
