/** What people do to the canvas, by mouse or by command. */
import { api, ok } from "../api/client";
import type { NodeType, Point } from "../api/types";
import { bestEnd, withWire } from "../flow/connecting";
import { newNode, withAdded, without, withPositions } from "../flow/edits";
import { type End, edgeBetween } from "../flow/ports";
import { saveNow } from "../flow/saving";
import { change, isEditable, shown, useFlow } from "../flow/store";
import { shapeOf } from "../nodes/shape";
import { fitAll, middleOfView } from "./camera";
import { clearOf, layOut } from "./layout";
import { boxOf } from "./placing";
import { wireUnder, withSplice } from "./splicing";
import { rememberPlace, select, selectedNodes, useView } from "./view";

/** The type of a drag from the palette. Its data is the node's type. */
export const DRAGGED_TYPE = "application/x-wirework-node";

/** Without a place it goes in a free spot in view. With `from` it is wired to that socket, else into a wire below it. */
export function addNode(type: NodeType, at?: Point, from?: End): void {
  if (!isEditable()) return;
  const { graph, analysis } = shown();
  const draft = newNode(graph, type, { x: 0, y: 0 });
  const { width, height, sockets } = shapeOf(draft, type, type.ports, { source: new Set(), target: new Set() });
  const end = from && bestEnd({ graph: withAdded(graph, [draft]), analysis }, from, draft.id);
  const grip = sockets.find(({ id, side }) => id === end?.port && side === end.side) ?? { x: width / 2, y: 24 };
  const spot = at ?? middleOfView();
  const box = { x: spot.x - grip.x, y: spot.y - grip.y, width, height };
  const wire = at && !from ? wireUnder(box) : undefined;
  const others = useView.getState().nodes.map((node) => boxOf(node.position, node.data));
  const node = newNode(graph, type, at && !from ? box : clearOf(others, box));
  change(() => {
    const added = withAdded(graph, [node]);
    if (from && end) return withWire(added, edgeBetween(from, end));
    return wire ? withSplice(added, wire, node.id, box) : added;
  });
  select([node.id]);
}

export function deleteSelection(): void {
  const wires = useView.getState().wires.filter(({ selected }) => selected);
  const ids = selectedNodes().map(({ id }) => id);
  change((graph) =>
    without(
      graph,
      ids,
      wires.map(({ data }) => data.edge),
    ),
  );
}

export function tidy(): void {
  const shapes = new Map(useView.getState().nodes.map(({ id, data }) => [id, data.shape]));
  change((graph) => withPositions(graph, layOut(shown(), shapes)));
  fitAll();
}

/** The server rewrites wires and references. It throws if the id is taken or malformed. */
export async function renameNode(id: string, newId: string): Promise<void> {
  // Saved apart from other edits, a rename is recognised, and the node keeps its comments.
  await saveNow();
  const { graph } = useFlow.getState();
  const renamed = await ok(api.POST("/api/editor/rename-node", { body: { graph, id, new_id: newId } }));
  if (useFlow.getState().graph !== graph) return renameNode(id, newId);
  const place = useView.getState().nodes.find((node) => node.id === id)?.position;
  if (place) rememberPlace(newId, place);
  change(() => renamed);
  select([newId]);
}
