/** Places for the nodes that the file gives none. They are written to it only once a node is moved. */
import type { Point } from "../api/types";
import type { Drawing } from "../flow/store";
import type { Box } from "./boxes";
import type { NodeView } from "./elements";
import { clearOf } from "./freePlaces";
import { layOut } from "./layout";

export const boxOf = (position: Point, { shape }: NodeView): Box => ({
  ...position,
  width: shape.width,
  height: shape.height,
});

/** `known` has the places that nodes were given before, and gains the new ones. */
export function placeTheRest(drawing: Drawing, views: NodeView[], known: Map<string, Point>): void {
  const placeOf = ({ node }: NodeView) => node.position ?? known.get(node.id);
  const unplaced = views.filter((view) => !placeOf(view));
  if (!unplaced.length) return;
  const laid = layOut(drawing, new Map(views.map(({ node, shape }) => [node.id, shape])));
  const taken = views.flatMap((view) => {
    const place = placeOf(view);
    return place ? [boxOf(place, view)] : [];
  });
  const mustAvoid = taken.length > 0;
  for (const view of unplaced) {
    const box = boxOf(laid.get(view.node.id) as Point, view);
    const place = mustAvoid ? clearOf(taken, box) : { x: box.x, y: box.y };
    known.set(view.node.id, place);
    taken.push(boxOf(place, view));
  }
}
