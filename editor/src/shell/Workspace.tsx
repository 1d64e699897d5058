import { Canvas } from "../canvas/Canvas";
import { CodePanel } from "../code/CodePanel";
import { useFlow } from "../flow/store";
import { Palette } from "../palette/Palette";
import { QuickAdd } from "../palette/QuickAdd";
import { PastRunBanner } from "../runs/PastRunBanner";
import { SaveDialog } from "../tests/SaveDialog";
import { Boundary } from "./Boundary";
import { BottomDock, SideDock } from "./Docks";
import { useShell } from "./store";

/** An open flow. Panels stand beside the canvas, never over it. */
export function Workspace() {
  const showsPalette = useShell((shell) => shell.showsPalette);
  const flow = useFlow((state) => state.name);
  const status = useFlow((state) => state.status);
  return (
    <div className="flex min-h-0 flex-1" data-save-status={status}>
      {showsPalette && <Palette />}
      <main className="flex min-w-0 flex-1 flex-col">
        <PastRunBanner />
        <div className="min-h-0 flex-1">
          <Boundary key={flow} part="The canvas">
            <Canvas />
          </Boundary>
        </div>
        <BottomDock />
      </main>
      <SideDock />
      <QuickAdd />
      <CodePanel />
      <SaveDialog />
    </div>
  );
}
