import { Graph as Dag, layout } from "@dagrejs/dagre";
import type { Point } from "../api/types";
import { isReturn, wireKind } from "../flow/ports";
import type { Drawing } from "../flow/store";
import type { Shape } from "../nodes/shape";

export interface Box extends Point {
  width: number;
  height: number;
}

const LINK_GAP = 72;
const WIRE_GAP = 80;
const LOOP_GAP = 96;
const MARGIN = 24;
/** A tile's name stands beside it. */
const TILE_NAME_WIDTH = 130;
/** Dagre recurses once a node on a path, and takes seconds beyond this. */
const MOST_FOR_DAGRE = 600;

export const roomOf = ({ look, width, height }: Shape) => ({
  width: width + (look === "tile" ? TILE_NAME_WIDTH : 0),
  height,
});

/** Left to right, with an agent's members to its right and linked agents in one column. */
export function layOut(drawing: Drawing, shapes: ReadonlyMap<string, Shape>): Map<string, Point> {
  if (shapes.size > MOST_FOR_DAGRE) return inRows(shapes);
  const columnOf = new Map([...shapes.keys()].map((id) => [id, [id]]));
  for (const group of drawing.analysis.groups) {
    const members = group.filter((id) => shapes.has(id));
    for (const id of members) columnOf.set(id, members);
  }
  const columns = [...new Set(columnOf.values())];
  // Dagre keeps nodes in a plain object, where an id such as "constructor" is not safe.
  const keys = new Map(columns.flatMap((column, index) => column.map((id) => [id, `n${index}`] as const)));
  const roomsOf = (column: string[]) => column.map((id) => roomOf(shapes.get(id) as Shape));

  const dag = new Dag().setGraph({ rankdir: "LR", nodesep: 64, ranksep: WIRE_GAP });
  columns.forEach((column, index) => {
    const rooms = roomsOf(column);
    const height = rooms.reduce((sum, room) => sum + room.height + LINK_GAP, -LINK_GAP);
    dag.setNode(`n${index}`, { width: Math.max(...rooms.map(({ width }) => width)), height });
  });
  const readings = drawing.analysis.references.map(({ source, target }) => ({ from: source, to: target }));
  for (const { from, to } of [...steps(drawing, shapes), ...readings]) {
    const [start, end] = [keys.get(from), keys.get(to)];
    if (start && end && start !== end) dag.setEdge(start, end, {});
  }
  // Its search for fewer crossings knows no sockets, and would turn branches upside down.
  layout(dag, { disableOptimalOrderHeuristic: true });

  const boxes = columns.map((_, index) => dag.node(`n${index}`) as Box);
  const positions = new Map<string, Point>();
  columns.forEach((column, index) => {
    const box = boxes[index] as Box;
    const widest = Math.max(...boxes.filter(({ x }) => x === box.x).map(({ width }) => width));
    let y = box.y - box.height / 2;
    for (const id of column) {
      positions.set(id, { x: Math.round(box.x - widest / 2), y: Math.round(y) });
      y += (shapes.get(id) as Shape).height + LINK_GAP;
    }
  });
  for (const { body } of drawing.analysis.loops) keepClear(new Set(body), positions, shapes);
  return positions;
}

/** Moves other nodes up or down, out of a loop's shading, where they would seem to be a part of it. */
function keepClear(body: ReadonlySet<string>, positions: Map<string, Point>, shapes: ReadonlyMap<string, Shape>): void {
  const boxes = [...positions].map(([id, point]) => ({ id, ...point, ...roomOf(shapes.get(id) as Shape) }));
  const inside = boxes.filter(({ id }) => body.has(id));
  if (!inside.length) return;
  const [left, right] = [Math.min(...inside.map(({ x }) => x)), Math.max(...inside.map((box) => box.x + box.width))];
  const top = Math.min(...inside.map(({ y }) => y)) - LOOP_GAP;
  const bottom = Math.max(...inside.map((box) => box.y + box.height)) + LOOP_GAP;
  const beside = boxes.filter((box) => !body.has(box.id) && box.x < right && box.x + box.width > left);
  const above = beside.filter((box) => 2 * box.y + box.height < top + bottom);
  const below = beside.filter((box) => !above.includes(box));
  const up = Math.max(0, ...above.map((box) => box.y + box.height - top));
  const down = Math.max(0, ...below.map((box) => bottom - box.y));
  for (const { id, x, y } of above) positions.set(id, { x, y: y - up });
  for (const { id, x, y } of below) positions.set(id, { x, y: y + down });
}

/** What stands to the right of what, in the order of the sockets, so that wires need not cross. */
function steps(drawing: Drawing, shapes: ReadonlyMap<string, Shape>) {
  return drawing.graph.edges
    .filter((edge) => !isReturn(drawing, edge))
    .map((edge) => {
      const isData = wireKind(drawing, edge) === "data";
      const [from, to, port] = isData
        ? [edge.source, edge.target, edge.source_port]
        : [edge.target, edge.source, edge.target_port];
      return { from, to, y: shapes.get(from)?.sockets.find(({ id, edge }) => id === port && edge === "right")?.y ?? 0 };
    })
    .sort((one, other) => one.y - other.y);
}

function inRows(shapes: ReadonlyMap<string, Shape>): Map<string, Point> {
  const perRow = Math.ceil(Math.sqrt(shapes.size));
  const pitch = [...shapes.values()].reduce((tallest, { height }) => Math.max(tallest, height), 0) + LINK_GAP;
  return new Map(
    [...shapes.keys()].map((id, at) => [id, { x: (at % perRow) * 352, y: Math.floor(at / perRow) * pitch }]),
  );
}

export function overlaps(one: Box, other: Box, margin = 0): boolean {
  return (
    one.x < other.x + other.width + margin &&
    other.x < one.x + one.width + margin &&
    one.y < other.y + other.height + margin &&
    other.y < one.y + one.height + margin
  );
}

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
