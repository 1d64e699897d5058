/** Where a new node covers no other. */
import type { Point } from "../api/types";
import { type Box, overlaps } from "./boxes";
import { LINK_GAP, WIRE_GAP } from "./layout";

const MARGIN = 24;

/** The nearest place at or below a box's own where it covers none of the others. */
export function clearOf(others: readonly Box[], box: Box): Point {
  const moved = { ...box };
  const blocker = () => others.find((other) => overlaps(moved, other, MARGIN));
  for (let other = blocker(); other; other = blocker()) moved.y = Math.ceil(other.y + other.height + MARGIN * 2);
  return { x: moved.x, y: moved.y };
}

/** The free place nearest to a box's own, with room for a wire. A flow reads to the right, so that side is nearer. */
export function nearestFree(others: readonly Box[], box: Box): Point {
  const beside = others.flatMap(({ x, y, width, height }) => [
    { x: x + width + WIRE_GAP, y },
    { x: x - box.width - WIRE_GAP, y },
    { x, y: y + height + LINK_GAP },
    { x, y: y - box.height - LINK_GAP },
  ]);
  const distance = ({ x, y }: Point) =>
    Math.hypot((x - box.x) * (x > box.x ? 1 : 1.8), (y - box.y) * (y > box.y ? 1.2 : 1.8));
  const places = [{ x: box.x, y: box.y }, ...beside].sort((one, other) => distance(one) - distance(other));
  const isFree = (place: Point) => !others.some((other) => overlaps({ ...box, ...place }, other, MARGIN));
  return places.find(isFree) as Point; // The one beside the rightmost always is.
}
