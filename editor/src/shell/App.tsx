import { useEffect } from "react";
import { Commands } from "../commands/Commands";
import { useFlow } from "../flow/store";
import { Home } from "../home/Home";
import { useProject } from "../project/project";
import { Toasts } from "../ui/toasts";
import { Banners } from "./Banners";
import { Boundary } from "./Boundary";
import { FlowDialogs } from "./dialogs/FlowDialogs";
import { useHasStarted } from "./navigation";
import { Starting } from "./Starting";
import { TopBar } from "./TopBar";
import { Unreadable } from "./Unreadable";
import { Workspace } from "./Workspace";

export function App() {
  if (!useHasStarted()) return <Starting />;
  return (
    <div className="flex h-dvh flex-col overflow-hidden">
      <Boundary part="The editor">
        <DocumentTitle />
        <TopBar />
        <Banners />
        <Page />
        <FlowDialogs />
        <Commands />
      </Boundary>
      <Toasts />
    </div>
  );
}

function Page() {
  const flow = useFlow((state) => state.name);
  const unreadable = useFlow((state) => (state.isReadable ? null : state.revision));
  if (flow === null) return <Home />;
  return unreadable === null ? <Workspace /> : <Unreadable key={unreadable} flow={flow} />;
}

function DocumentTitle() {
  const flow = useFlow((state) => state.graph.name || state.name);
  const isStuck = useFlow((state) => state.failure !== null);
  const project = useProject(({ name }) => name);
  useEffect(() => {
    document.title = [isStuck && "Not saved", flow, project, "Wirework"].filter(Boolean).join(" · ");
  }, [isStuck, flow, project]);
  return null;
}
