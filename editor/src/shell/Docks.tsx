import { ChevronDown, ChevronUp } from "lucide-react";
import { Chat } from "../chat/Chat";
import { ProblemCount, ProblemList } from "../problems/ProblemList";
import { NodeMessages } from "../runs/NodeMessages";
import { RunList } from "../runs/RunList";
import { Timeline } from "../runs/Timeline";
import { TestPanel } from "../tests/TestPanel";
import { IconButton } from "../ui/Button";
import { Tabs } from "../ui/Tabs";
import { Boundary } from "./Boundary";
import { useBottomSize, useSideSize } from "./dockSizes";
import { Resizer } from "./Resizer";
import { type BottomPanel, openPanel, type SidePanel, useShell } from "./store";

const SIDE = [
  { id: "chat", title: "Chat", Content: Chat },
  { id: "runs", title: "Runs", Content: RunList },
  { id: "tests", title: "Tests", Content: TestPanel },
] as const;

const BOTTOM = [
  {
    id: "problems",
    title: (
      <>
        Problems <ProblemCount />
      </>
    ),
    Content: ProblemList,
  },
  { id: "node", title: "Messages", Content: NodeMessages },
  { id: "timeline", title: "Timeline", Content: Timeline },
] as const;

export function SideDock() {
  const current = useShell((shell) => shell.side);
  const Content = SIDE.find(({ id }) => id === current)?.Content;
  const width = useSideSize();
  if (!Content) return null;
  return (
    <aside
      aria-label="Chat, runs and tests"
      className="relative flex shrink-0 flex-col border-l"
      style={{ width: width.size }}
    >
      <Resizer label="Width of the side panel" edge="left" {...width} />
      <div className="h-10 shrink-0 border-b px-3.5">
        <Tabs label="Side panel" tabs={SIDE} current={current} onChoose={(id: SidePanel) => openPanel.side(id)} />
      </div>
      <div className="flex min-h-0 flex-1 flex-col">
        <Boundary key={current} part="This panel">
          <Content />
        </Boundary>
      </div>
    </aside>
  );
}

export function BottomDock() {
  const current = useShell((shell) => shell.bottom);
  const Content = BOTTOM.find(({ id }) => id === current)?.Content;
  const height = useBottomSize();
  return (
    <section aria-label="Details" className="relative shrink-0 border-t">
      {Content && <Resizer label="Height of the details" edge="top" {...height} />}
      <div className={`flex h-9 items-center justify-between pr-1.5 pl-3.5 ${Content ? "border-b" : ""}`}>
        <Tabs label="Details" tabs={BOTTOM} current={current} onChoose={(id: BottomPanel) => openPanel.bottom(id)} />
        <IconButton
          icon={Content ? ChevronDown : ChevronUp}
          label={Content ? "Hide the details" : "Show the details"}
          onClick={() => openPanel.bottom(Content ? null : "problems")}
        />
      </div>
      {Content && (
        <div className="flex flex-col" style={{ height: height.size }}>
          <Boundary key={current} part="This panel">
            <Content />
          </Boundary>
        </div>
      )}
    </section>
  );
}
