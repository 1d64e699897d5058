import { MiniMap, useViewportStore } from "@xyflow/react";
import { memo, useMemo } from "react";
import { useShell } from "../shell/store";
import { around, holds } from "./boxes";
import { sightOf } from "./framing";
import { boxOf } from "./placing";
import { useView } from "./view";

const SIZE = { width: 140, height: 88 };

/** While the whole flow is in sight, a minimap could only cover a part of it. */
export const Overview = memo(function Overview() {
  const isWanted = useShell((shell) => shell.showsMinimap);
  const nodes = useView((view) => view.nodes);
  const flow = useMemo(() => around(nodes.map((node) => boxOf(node.position, node.data))), [nodes]);
  const isAllInSight = useViewportStore(({ transform: [x, y, zoom], width, height }) =>
    holds(sightOf({ x, y, zoom }, { width, height }), flow),
  );
  if (!isWanted || !nodes.length || isAllInSight) return null;
  return <MiniMap pannable zoomable style={SIZE} nodeBorderRadius={16} className="overflow-hidden rounded-lg border" />;
});
