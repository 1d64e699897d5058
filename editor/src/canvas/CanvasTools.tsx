import { Panel } from "@xyflow/react";
import { Maximize, Redo2, Undo2, Wand2, ZoomIn, ZoomOut } from "lucide-react";
import { isEditable, redo, undo, useFlow } from "../flow/store";
import { IconButton } from "../ui/Button";
import { tidy } from "./actions";
import { fitAll, zoomIn, zoomOut } from "./camera";

export function CanvasTools() {
  const canEdit = useFlow(isEditable);
  const canUndo = useFlow((state) => state.past.length > 0);
  const canRedo = useFlow((state) => state.future.length > 0);
  return (
    <Panel position="bottom-left" className="flex items-center gap-0.5 rounded-lg border bg-panel p-1 shadow-card">
      <IconButton icon={Undo2} label="Undo" onClick={undo} disabled={!canEdit || !canUndo} />
      <IconButton icon={Redo2} label="Redo" onClick={redo} disabled={!canEdit || !canRedo} />
      <span className="mx-1 h-4 border-l" />
      <IconButton icon={ZoomOut} label="Zoom out" onClick={zoomOut} />
      <IconButton icon={ZoomIn} label="Zoom in" onClick={zoomIn} />
      <IconButton icon={Maximize} label="Show the whole flow" onClick={fitAll} />
      <IconButton icon={Wand2} label="Lay out automatically" onClick={tidy} disabled={!canEdit} />
    </Panel>
  );
}
