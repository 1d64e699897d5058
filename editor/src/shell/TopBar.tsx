import { Command, PanelLeft, PanelRight } from "lucide-react";
import { openCommandPalette } from "../commands/store";
import { useFlow } from "../flow/store";
import { useProject } from "../project/project";
import { SettingsButton } from "../settings/SettingsButton";
import { SnippetsButton } from "../snippets/SnippetsButton";
import { IconButton } from "../ui/Button";
import { counted } from "../ui/counted";
import { FlowHeading } from "./FlowHeading";
import { FlowLink } from "./FlowLink";
import { FlowMenu } from "./FlowMenu";
import { FlowSwitcher } from "./FlowSwitcher";
import { SaveState } from "./SaveState";
import { togglePalette, toggleSide, useShell } from "./store";
import { ThemeMenu } from "./ThemeMenu";

const Divider = () => <span className="mx-1.5 h-4 shrink-0 border-l" />;

export function TopBar() {
  const flow = useFlow((state) => state.name);
  const isReadable = useFlow((state) => state.isReadable);
  return (
    <header className="flex h-12 shrink-0 items-center gap-0.5 border-b px-2.5">
      <FlowLink flow={null} title="All flows" className="flex shrink-0 items-center gap-2 rounded-md p-1">
        <img src="/assets/icon.svg" alt="" className="size-6" />
        <span className={flow === null ? "font-semibold text-sm" : "sr-only"}>Wirework</span>
      </FlowLink>
      {flow === null ? (
        <span className="flex-1" />
      ) : (
        <>
          <FlowSwitcher />
          {isReadable && <span className="mx-1 h-4 shrink-0 rotate-15 border-line-strong border-l" />}
          <FlowHeading />
          <SaveState />
          <ProjectAlert />
          <Divider />
          <FlowMenu flow={flow} label="Flow menu" />
          <SnippetsButton />
        </>
      )}
      <SettingsButton />
      <IconButton icon={Command} label="Command palette" onClick={openCommandPalette} />
      <ThemeMenu />
      {flow !== null && isReadable && <PanelToggles />}
    </header>
  );
}

/** A lone flow opens directly, so the home page's list of these might never be seen. */
function ProjectAlert() {
  const count = useProject((project) => project.problems.length);
  if (count === 0) return null;
  return (
    <FlowLink flow={null} className="ml-2 shrink-0 rounded-full bg-bad-soft px-2 py-0.5 font-medium text-bad text-xs">
      {counted(count, "project problem")}
    </FlowLink>
  );
}

function PanelToggles() {
  const showsPalette = useShell((shell) => shell.showsPalette);
  const showsSide = useShell((shell) => shell.side !== null);
  const className = "aria-pressed:text-accent!";
  return (
    <>
      <Divider />
      <IconButton
        icon={PanelLeft}
        label="Node panel"
        aria-pressed={showsPalette}
        className={className}
        onClick={togglePalette}
      />
      <IconButton
        icon={PanelRight}
        label="Chat panel"
        aria-pressed={showsSide}
        className={className}
        onClick={toggleSide}
      />
    </>
  );
}
