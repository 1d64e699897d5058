import { type NodeProps, useViewportStore } from "@xyflow/react";
import { memo } from "react";
import type { CanvasNode, NodeView } from "../canvas/elements";
import { useView } from "../canvas/view";
import { NodeLogs, RunBadge, useNodeStatus } from "../runs/OnNode";
import { Header } from "./Header";
import { NodeIcon, tintOf } from "./NodeIcon";
import { NodeName } from "./NodeName";
import { NodeProblems } from "./NodeProblems";
import { Note } from "./Note";
import { Rows } from "./Rows";
import { Sockets } from "./Sockets";

/** Below this zoom no control can be read, and a large flow draws its nodes as plain boxes. */
const READABLE_ZOOM = 0.35;
const FEW = 24;

export const FlowNode = memo(
  function FlowNode({ id, data: view }: NodeProps<CanvasNode>) {
    const isFar = useViewportStore(
      ({ transform }) => transform[2] < READABLE_ZOOM && useView.getState().nodes.length > FEW,
    );
    const marks = {
      "data-status": useNodeStatus(id),
      "data-severity": severityOf(view),
      "data-node-type": view.node.type,
    };
    if (isFar) {
      return (
        <div {...marks} className={`card truncate p-3 font-semibold text-3xl! ${tintOf(view.type)}`}>
          {view.shape.look === "card" && id}
        </div>
      );
    }
    return (
      <>
        <div {...marks} className={view.shape.look === "note" ? "card bg-warn-soft!" : "card"}>
          <Body view={view} />
        </div>
        <Sockets view={view} />
        <div className="absolute right-0 bottom-full mb-1.5 flex justify-end whitespace-nowrap">
          <RunBadge id={id} isCompact={view.shape.look === "tile"} />
        </div>
        <div className="absolute top-full left-0 mt-2 flex w-66 flex-col items-start gap-1">
          <NodeProblems view={view} />
          <NodeLogs id={id} />
        </div>
      </>
    );
  },
  // Its position is React Flow's business, so a drag draws nothing here.
  (before, after) => before.data === after.data,
);

function Body({ view }: { view: NodeView }) {
  if (view.shape.look === "note") return <Note view={view} />;
  if (view.shape.look === "tile") {
    return (
      <>
        <NodeIcon type={view.type} size={48} />
        <div className="absolute top-1/2 left-full ml-2 w-max max-w-30 -translate-y-1/2">
          <NodeName view={view} />
        </div>
      </>
    );
  }
  return (
    <>
      <Header view={view} />
      <Rows view={view} />
    </>
  );
}

function severityOf({ problems, isMissing }: NodeView): "error" | "warning" | undefined {
  if (isMissing || problems.some(({ severity }) => severity === "error")) return "error";
  return problems.length ? "warning" : undefined;
}
