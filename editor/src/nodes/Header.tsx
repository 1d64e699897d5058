import { ChevronDown, ChevronUp } from "lucide-react";
import type { NodeView } from "../canvas/elements";
import { unfold } from "../canvas/view";
import { ExportButton } from "../export/ExportButton";
import { IconButton } from "../ui/Button";
import { HEADER_HEIGHT } from "./card";
import { NodeIcon } from "./NodeIcon";
import { NodeName } from "./NodeName";

export function Header({ view }: { view: NodeView }) {
  const { node, type, tab, isMissing } = view;
  const kind = isMissing ? "Missing node" : (type?.label ?? `Unknown type: ${node.type}`);
  return (
    <div className="flex items-center gap-2 border-b pr-1.5 pl-3" style={{ height: HEADER_HEIGHT }}>
      <NodeIcon type={type} />
      <div className="min-w-0 flex-1 leading-[15px]">
        <NodeName view={view} />
        <div className="truncate text-[11px] text-soft" title={type?.help}>
          {node.label ? `${kind} · ${node.id}` : kind}
        </div>
      </div>
      {tab && node.type === "agent" && <ExportButton agent={node.id} />}
      {view.shape.canUnfold && (
        <IconButton
          icon={tab ? ChevronUp : ChevronDown}
          label={tab ? "Collapse" : "Expand"}
          aria-expanded={tab !== undefined}
          className="nodrag"
          onClick={() => unfold(node.id, tab ? undefined : "settings")}
        />
      )}
    </div>
  );
}
