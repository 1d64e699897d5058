import { useEffect } from "react";
import { ExportDialog } from "../export/ExportDialog";
import { FirstSteps } from "../palette/FirstSteps";
import { CommandPalette } from "./CommandPalette";
import { ContextMenu } from "./ContextMenu";
import { listenForCommands } from "./dispatch";
import { KeyList } from "./KeyList";
import { useCommandDialog } from "./store";
import { Wiring } from "./Wiring";

export function Commands() {
  const open = useCommandDialog((dialog) => dialog.open);
  useEffect(listenForCommands, []);
  return (
    <>
      {open === "palette" && <CommandPalette />}
      {open === "keys" && <KeyList />}
      {open === "wiring" && <Wiring />}
      <ContextMenu />
      <ExportDialog />
      <FirstSteps />
    </>
  );
}
