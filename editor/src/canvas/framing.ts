/** Where the view must be for a part of the flow to be seen. */

import type { Viewport } from "@xyflow/react";
import { around, type Box, holds } from "./boxes";

export interface Frame {
  width: number;
  height: number;
}

/** Clear of the badges above a node, the tools at the bottom and the minimap. */
const INSET = { left: 32, right: 104, top: 40, bottom: 112 };
/** The view zooms out no further than this on its own. */
const LEAST_ZOOM = 0.35;

export const sightOf = ({ x, y, zoom }: Viewport, frame: Frame): Box => ({
  x: -x / zoom,
  y: -y / zoom,
  width: frame.width / zoom,
  height: frame.height / zoom,
});

/** The least move that shows `needed`, and with it `wanted` if that can be done at a zoom that can be read. */
export function framed(view: Viewport, frame: Frame, needed: readonly Box[], wanted: readonly Box[]): Viewport {
  const boxes = [...needed, ...wanted];
  if (!boxes.length) return view;
  const all = around(boxes);
  if (holds(sightOf(view, { ...frame, height: frame.height - INSET.bottom / 2 }), all)) return view;
  const room = { width: frame.width - INSET.left - INSET.right, height: frame.height - INSET.top - INSET.bottom };
  const fitting = Math.min(view.zoom, room.width / all.width, room.height / all.height);
  const least = Math.min(view.zoom, LEAST_ZOOM);
  if (fitting < least && needed.length && wanted.length) return framed(view, frame, needed, []);
  const zoom = Math.max(fitting, least);
  // It zooms about the middle of the boxes. What is still too large shows its start.
  const along = (offset: number, start: number, size: number, inset: number, length: number) => {
    const stays = offset + (start + size / 2) * (view.zoom - zoom);
    return Math.max(inset - start * zoom, Math.min(stays, inset + length - (start + size) * zoom));
  };
  return {
    x: along(view.x, all.x, all.width, INSET.left, room.width),
    y: along(view.y, all.y, all.height, INSET.top, room.height),
    zoom,
  };
}
