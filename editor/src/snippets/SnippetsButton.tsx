import { CodeXml } from "lucide-react";
import { useFlow } from "../flow/store";
import { IconButton } from "../ui/Button";
import { SnippetsDialog } from "./SnippetsDialog";
import { openSnippets, useSnippets } from "./store";

export function SnippetsButton() {
  const isOpen = useSnippets((state) => state.isOpen);
  const flow = useFlow((state) => state.name);
  if (flow === null) return null;
  return (
    <>
      <IconButton icon={CodeXml} label="Call this flow from code" onClick={openSnippets} />
      {isOpen && <SnippetsDialog flow={flow} />}
    </>
  );
}
