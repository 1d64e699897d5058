/** A type on its way from the palette. The browser hides a drag's data until the drop, so it is kept here too. */
import type { NodeType, Point } from "../api/types";
import { DRAGGED_TYPE, wireForNew } from "../canvas/actions";
import { useView } from "../canvas/view";

let dragged: NodeType | undefined;

export function pickUp(type: NodeType, transfer: DataTransfer): void {
  dragged = type;
  transfer.setData(DRAGGED_TYPE, type.type);
  transfer.effectAllowed = "copy";
}

/** Marks the wire that it would go into, if it were dropped there. */
export function holdOver(at: Point): void {
  const splicing = (dragged && wireForNew(dragged, at)?.id) ?? null;
  if (splicing !== useView.getState().splicing) useView.setState({ splicing });
}

export function letGo(): void {
  dragged = undefined;
  useView.setState({ splicing: null });
}
