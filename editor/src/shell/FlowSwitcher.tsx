import { ChevronsUpDown, House, Plus } from "lucide-react";
import { useFlow } from "../flow/store";
import { loadProject, useProject } from "../project/project";
import { Button } from "../ui/Button";
import { counted } from "../ui/counted";
import { reporting } from "../ui/toasts";
import { askFor } from "./dialogs/store";
import { Menu, MenuChoices, MenuItem, MenuLine } from "./Menu";
import { openFlow } from "./navigation";

export function FlowSwitcher() {
  const current = useFlow((state) => state.name ?? "");
  const flows = useProject((project) => project.flows);
  const choices = flows.map(({ name, errors }) => ({
    id: name,
    content: (
      <>
        <span className="flex-1 truncate">{name}</span>
        {errors > 0 && <span className="pl-3 text-bad text-xs">{counted(errors, "error")}</span>}
      </>
    ),
  }));
  const button = (
    <Button look="quiet" aria-label={`${current}: switch flow`} title="Switch flow" className="px-2!">
      <span className="max-w-40 truncate">{current}</span>
      <ChevronsUpDown size={13} aria-hidden />
    </Button>
  );
  return (
    <Menu button={button} onOpen={() => void reporting(loadProject())}>
      <MenuChoices choices={choices} current={current} onChoose={(name) => void reporting(openFlow(name))} />
      <MenuLine />
      <MenuItem icon={Plus} onSelect={() => askFor({ kind: "new" })}>
        New flow…
      </MenuItem>
      <MenuItem icon={House} onSelect={() => void reporting(openFlow(null))}>
        All flows and examples
      </MenuItem>
    </Menu>
  );
}
