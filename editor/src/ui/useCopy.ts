import { useState } from "react";
import { reporting } from "./toasts";

const CONFIRMED_MS = 2000;

/** For a button that copies a text, and says so for a moment. */
export function useCopy(text: string) {
  const [copied, setCopied] = useState<string | null>(null);
  async function write() {
    await navigator.clipboard.writeText(text);
    setCopied(text);
    setTimeout(() => setCopied(null), CONFIRMED_MS);
  }
  return { isCopied: copied === text, copy: () => reporting(write()) };
}
