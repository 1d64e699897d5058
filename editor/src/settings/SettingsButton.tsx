import { Settings } from "lucide-react";
import { useFlow } from "../flow/store";
import { IconButton } from "../ui/Button";
import { SettingsDialog } from "./SettingsDialog";
import { openSettings, useSettingsDialog } from "./store";

export function SettingsButton() {
  const { isOpen } = useSettingsDialog();
  const lacksSecret = useFlow((state) => state.analysis.problems.some(({ code }) => code === "missing-secret"));
  return (
    <div className="relative">
      <IconButton
        icon={Settings}
        label={lacksSecret ? "Settings: a secret is missing" : "Settings"}
        onClick={openSettings}
      />
      {lacksSecret && <span className="pointer-events-none absolute top-0.5 right-0.5 size-2 rounded-full bg-warn" />}
      {isOpen && <SettingsDialog />}
    </div>
  );
}
