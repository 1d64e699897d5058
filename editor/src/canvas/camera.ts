/** Moves the view, from anywhere. */
import type { ReactFlowInstance } from "@xyflow/react";
import type { Point } from "../api/types";
import type { CanvasNode, CanvasWire } from "./elements";
import { select } from "./view";

export const FIT = { padding: { left: "32px", right: "104px", top: "56px", bottom: "72px" }, maxZoom: 1 } as const;
const GLIDE = { duration: 200 };

let canvas: ReactFlowInstance<CanvasNode, CanvasWire> | undefined;

export function setCanvas(instance: typeof canvas): void {
  canvas = instance;
}

export const fitAll = () => void canvas?.fitView({ ...FIT, ...GLIDE });
export const zoomIn = () => void canvas?.zoomIn(GLIDE);
export const zoomOut = () => void canvas?.zoomOut(GLIDE);

export function jumpTo(id: string): void {
  select([id]);
  void canvas?.fitView({ ...FIT, ...GLIDE, nodes: [{ id }] });
}

/** From a place in the window to one in the flow. */
export const flowPoint = (screen: Point): Point => canvas?.screenToFlowPosition(screen) ?? screen;

export function middleOfView(): Point {
  const box = document.querySelector(".react-flow")?.getBoundingClientRect() ?? new DOMRect();
  return flowPoint({ x: box.x + box.width / 2, y: box.y + box.height / 2 });
}
