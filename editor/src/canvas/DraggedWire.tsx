import { type ConnectionLineComponentProps, getBezierPath, useViewport } from "@xyflow/react";
import { useDragging } from "./dragging";
import type { CanvasNode } from "./elements";

/** The wire under the pointer, and the reason why the socket that it is over refuses it. */
export function DraggedWire(props: ConnectionLineComponentProps<CanvasNode>) {
  const { fromX, fromY, toX, toY, fromPosition, toPosition, toHandle, connectionStatus } = props;
  const { from, judge } = useDragging();
  const { zoom } = useViewport();
  const over = toHandle?.id ? { node: toHandle.nodeId, port: toHandle.id, side: toHandle.type } : undefined;
  const isAtStart = over?.node === from?.node && over?.port === from?.port;
  const reason = over && !isAtStart ? judge?.(over) : undefined;
  const [path] = getBezierPath({
    sourceX: fromX,
    sourceY: fromY,
    sourcePosition: fromPosition,
    targetX: toX,
    targetY: toY,
    targetPosition: toPosition,
  });
  const colour = reason ? "stroke-bad" : connectionStatus === "valid" ? "stroke-good" : "stroke-soft";
  return (
    <>
      <path d={path} fill="none" strokeWidth={2} className={colour} />
      {reason && (
        <foreignObject x={14} y={14} width={260} height={96} transform={`translate(${toX} ${toY}) scale(${1 / zoom})`}>
          <p role="alert" className="w-fit rounded-md border border-bad bg-bad-soft px-2 py-1 text-bad text-xs">
            {reason}
          </p>
        </foreignObject>
      )}
    </>
  );
}
