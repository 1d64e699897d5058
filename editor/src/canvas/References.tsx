import { getBezierPath, Position, ViewportPortal } from "@xyflow/react";
import type { Analysis } from "../api/types";
import { shown, useFlow } from "../flow/store";
import { HEADER_HEIGHT } from "../nodes/card";
import type { CanvasNode } from "./elements";
import { useView } from "./view";

type Reference = Analysis["references"][number];

/** An expression that reads another node waits for it as a wire would, so the picture shows it too. */
export function References() {
  const references = useFlow((state) => shown(state).analysis.references);
  const outline = useView(({ nodes }) => {
    const byId = new Map(references.length ? nodes.map((node) => [node.id, node]) : []);
    return [...new Set(references.map((reference) => pathOf(reference, byId)))].join("");
  });
  if (!outline) return null;
  return (
    <ViewportPortal>
      <svg className="pointer-events-none absolute -z-10 overflow-visible" aria-hidden="true">
        <path data-references d={outline} className="fill-none stroke-soft opacity-70" strokeDasharray="4 4" />
      </svg>
    </ViewportPortal>
  );
}

function pathOf(reference: Reference, nodes: ReadonlyMap<string, CanvasNode>): string {
  const [source, target] = [nodes.get(reference.source), nodes.get(reference.target)];
  if (!source || !target) return "";
  const heightOf = (node: CanvasNode, port: string | null, edge: string) =>
    node.position.y +
    (node.data.shape.sockets.find((socket) => socket.id === port && socket.edge === edge)?.y ?? HEADER_HEIGHT / 2);
  return getBezierPath({
    sourceX: source.position.x + source.data.shape.width,
    sourceY: heightOf(source, reference.source_port, "right"),
    sourcePosition: Position.Right,
    targetX: target.position.x,
    targetY: heightOf(target, reference.field, "left"),
    targetPosition: Position.Left,
  })[0];
}
