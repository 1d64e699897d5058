import { create } from "zustand";

/** `server` is where `wirework serve` listens. */
export const useSnippets = create(() => ({ isOpen: false, server: "http://127.0.0.1:8400" }));

export const openSnippets = () => useSnippets.setState({ isOpen: true });
export const closeSnippets = () => useSnippets.setState({ isOpen: false });
