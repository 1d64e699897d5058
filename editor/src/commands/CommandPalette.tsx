import { useState } from "react";
import { jumpTo } from "../canvas/camera";
import { useView } from "../canvas/view";
import { NodeIcon } from "../nodes/NodeIcon";
import { runCommand } from "./dispatch";
import { KeyCaps } from "./KeyCaps";
import { type Option, Picker } from "./Picker";
import { commandGroups, isAvailable } from "./registry";
import { closeCommandDialog, openCommandPalette } from "./store";

export function CommandPalette() {
  const [options] = useState(() => [...commandOptions(), ...nodeOptions()]);
  return (
    <Picker
      title="Commands"
      placeholder="Type a command, or a node's id…"
      options={options}
      onClose={closeCommandDialog}
    />
  );
}

function commandOptions(): Option[] {
  return commandGroups().flatMap(([group, commands]) =>
    commands
      .filter((command) => isAvailable(command) && command.run !== openCommandPalette)
      .map((command) => ({
        id: `${group}: ${command.title}`,
        group,
        title: command.title,
        aside: <KeyCaps keys={command.keys[0]} />,
        choose: () => runCommand(command),
      })),
  );
}

function nodeOptions(): Option[] {
  return useView.getState().nodes.map(({ id, data: { node, type } }) => ({
    id: `Node: ${id}`,
    group: "Go to a node",
    title: id,
    keywords: [node.label ?? "", type?.label ?? ""],
    icon: <NodeIcon type={type} size={20} />,
    aside: node.label ?? type?.label,
    choose: () => jumpTo(id),
  }));
}
