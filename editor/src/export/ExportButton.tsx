import { FileCode } from "lucide-react";
import { isEditable, useFlow } from "../flow/store";
import { IconButton } from "../ui/Button";
import { openExport } from "./store";

export function ExportButton({ agent }: { agent: string }) {
  const isCurrent = useFlow(isEditable);
  if (!isCurrent) return null;
  return <IconButton icon={FileCode} label="Export" className="nodrag -mr-2" onClick={() => openExport(agent)} />;
}
