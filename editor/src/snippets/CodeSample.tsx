import { Check, Copy } from "lucide-react";
import { useState } from "react";
import { IconButton } from "../ui/Button";
import { reporting } from "../ui/toasts";

const CONFIRMED_MS = 2000;

export function CodeSample({ label, code }: { label: string; code: string }) {
  const [copied, setCopied] = useState<string | null>(null);
  async function copy() {
    await navigator.clipboard.writeText(code);
    setCopied(code);
    setTimeout(() => setCopied(null), CONFIRMED_MS);
  }
  return (
    <div className="flex items-start rounded-lg border bg-sunken">
      <pre className="wrap-anywhere min-w-0 flex-1 whitespace-pre-wrap p-3 font-mono text-xs">{code}</pre>
      <IconButton
        icon={copied === code ? Check : Copy}
        label={copied === code ? "Copied" : `Copy ${label}`}
        className="m-1.5"
        onClick={() => reporting(copy())}
      />
    </div>
  );
}
