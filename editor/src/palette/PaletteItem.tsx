import { Tooltip } from "radix-ui";
import type { NodeType } from "../api/types";
import { addNode } from "../canvas/actions";
import { NodeIcon } from "../nodes/NodeIcon";
import { letGo, pickUp } from "./dragging";

export function PaletteItem({ type, canAdd }: { type: NodeType; canAdd: boolean }) {
  return (
    <Tooltip.Root>
      <Tooltip.Trigger
        aria-disabled={!canAdd}
        draggable={canAdd}
        onClick={() => addNode(type)}
        onDragStart={(event) => pickUp(type, event.dataTransfer)}
        onDragEnd={letGo}
        className="flex h-7.5 w-full items-center gap-2 rounded-md px-2 text-left hover:bg-hover aria-disabled:cursor-not-allowed! aria-disabled:opacity-45"
      >
        <NodeIcon type={type} size={22} />
        <span className="truncate">{type.label}</span>
      </Tooltip.Trigger>
      <Tooltip.Portal>
        <Tooltip.Content
          side="right"
          align="start"
          sideOffset={12}
          collisionPadding={8}
          className="pointer-events-none z-40 flex w-72 flex-col gap-1.5 rounded-lg border bg-raised p-3 shadow-float"
        >
          <p className="flex items-baseline justify-between gap-3 font-semibold">
            {type.label}
            <code className="font-normal text-[11px] text-soft">{type.type}</code>
          </p>
          {type.help.split("\n\n", 2).map((paragraph) => (
            <p key={paragraph} className="text-soft text-xs leading-4.5">
              {paragraph.replaceAll("`", "")}
            </p>
          ))}
        </Tooltip.Content>
      </Tooltip.Portal>
    </Tooltip.Root>
  );
}
