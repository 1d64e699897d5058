import { onlySelected } from "../canvas/view";
import type { Command } from "../commands/command";
import { isEditable } from "../flow/store";
import { play } from "./playing";
import { lastRunId } from "./store";

function partialRun(title: string, keys: string[], only: boolean): Command {
  return {
    title,
    keys,
    isAvailable: () => isEditable() && onlySelected() !== undefined,
    run() {
      const earlier = lastRunId();
      if (earlier === null) throw new Error("This uses the last run's values. Send a message in the chat first.");
      return play({ from_run: earlier, node: onlySelected(), only });
    },
  };
}

export const partialRunCommands: Command[] = [
  partialRun("Run this node", ["r"], true),
  partialRun("Run from here", ["shift+r"], false),
];
