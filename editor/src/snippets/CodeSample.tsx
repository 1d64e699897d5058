import { Check, Copy } from "lucide-react";
import { IconButton } from "../ui/Button";
import { useCopy } from "../ui/useCopy";

export function CodeSample({ label, code }: { label: string; code: string }) {
  const { isCopied, copy } = useCopy(code);
  return (
    <div className="flex items-start rounded-lg border bg-sunken">
      <pre className="wrap-anywhere min-w-0 flex-1 whitespace-pre-wrap p-3 font-mono text-xs">{code}</pre>
      <IconButton
        icon={isCopied ? Check : Copy}
        label={isCopied ? "Copied" : `Copy ${label}`}
        className="m-1.5"
        onClick={copy}
      />
    </div>
  );
}
