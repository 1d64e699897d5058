import { onlySelected } from "../canvas/view";
import type { Command } from "../commands/command";
import { isEditable, useFlow } from "../flow/store";
import { openExport } from "./store";

function selectedAgent(): string | undefined {
  const selected = onlySelected();
  return useFlow.getState().graph.nodes.find(({ id, type }) => id === selected && type === "agent")?.id;
}

export const exportCommands: Command[] = [
  {
    title: "Export as ADK code",
    keys: ["shift+e"],
    isAvailable: () => isEditable() && selectedAgent() !== undefined,
    run() {
      const agent = selectedAgent();
      if (agent !== undefined) openExport(agent);
    },
  },
];
