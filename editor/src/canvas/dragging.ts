/** The wire that is being dragged. */
import { create } from "zustand";
import type { GraphEdge } from "../api/types";
import { type Judge, judgeFrom } from "../flow/connecting";
import { without } from "../flow/edits";
import type { End } from "../flow/ports";
import { shown } from "../flow/store";

interface Dragging {
  from: End | null;
  judge: Judge | null;
  /** The wire that was picked up by one end. */
  lifted: GraphEdge | null;
}

const IDLE = { from: null, judge: null, lifted: null };

export const useDragging = create<Dragging>(() => IDLE);

export function startDragging(from: End): void {
  const [{ graph, analysis }, { lifted }] = [shown(), useDragging.getState()];
  useDragging.setState({
    from,
    judge: judgeFrom({ graph: without(graph, [], lifted ? [lifted] : []), analysis }, from),
  });
}

export function stopDragging(): void {
  useDragging.setState(IDLE);
}
