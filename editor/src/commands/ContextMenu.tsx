import { DropdownMenu as Menu } from "radix-ui";
import { flushSync } from "react-dom";
import { selectionCommands } from "../canvas/commands";
import { exportCommands } from "../export/commands";
import { partialRunCommands } from "../runs/partialCommands";
import type { Command } from "./command";
import { runCommand } from "./dispatch";
import { KeyCaps } from "./KeyCaps";
import { isAvailable } from "./registry";
import { useContextMenu } from "./store";

const close = () => useContextMenu.setState({ at: null });

/** What can be done with the selection. */
export function ContextMenu() {
  const at = useContextMenu((menu) => menu.at);
  if (!at) return null;
  const running = [...partialRunCommands, ...exportCommands].filter(isAvailable);
  const editing = selectionCommands.filter(isAvailable);
  return (
    <Menu.Root open modal={false} onOpenChange={close}>
      <Menu.Trigger aria-label="Selection" tabIndex={-1} className="fixed size-0" style={{ left: at.x, top: at.y }} />
      <Menu.Portal>
        <Menu.Content
          align="start"
          sideOffset={2}
          collisionPadding={8}
          onCloseAutoFocus={(event) => event.preventDefault()}
          className="z-40 min-w-52 rounded-lg border bg-raised p-1 shadow-float outline-none!"
        >
          {running.map(item)}
          {running.length > 0 && editing.length > 0 && <Menu.Separator className="my-1 border-t" />}
          {editing.map(item)}
          {running.length + editing.length === 0 && (
            <Menu.Item disabled className="px-2 py-1 text-soft">
              Nothing can be changed here
            </Menu.Item>
          )}
        </Menu.Content>
      </Menu.Portal>
    </Menu.Root>
  );
}

function item(command: Command) {
  const choose = () => {
    flushSync(close);
    runCommand(command);
  };
  return (
    <Menu.Item
      key={command.title}
      onSelect={choose}
      className="flex h-7.5 cursor-pointer items-center justify-between gap-6 rounded-md px-2 outline-none! data-highlighted:bg-hover"
    >
      <span data-title>{command.title}</span>
      <KeyCaps keys={command.keys[0]} />
    </Menu.Item>
  );
}
