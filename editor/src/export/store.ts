import { create } from "zustand";

/** The agent whose code is shown. */
export const useExport = create<{ agent: string | null }>(() => ({ agent: null }));

export const openExport = (agent: string) => useExport.setState({ agent });
export const closeExport = () => useExport.setState({ agent: null });
