/**
 * Where everything on a node stands, worked out without the browser. So a flow can be laid out before it is drawn,
 * and its wires drawn to nodes that are only plain boxes.
 */

import type { Field, GraphNode, NodeType, Port, Ports } from "../api/types";
import type { Form } from "../fields/forms";
import type { End, Side } from "../flow/ports";
import { Card, roleOf } from "./card";

export type Tab = "settings" | "callbacks";
export type Edge = "left" | "right" | "top" | "bottom";

export interface Wired {
  source: ReadonlySet<string>;
  target: ReadonlySet<string>;
}

export interface Socket {
  id: string;
  side: Side;
  /** Unset if a wire names a port that the node lacks. */
  port?: Port;
  edge: Edge;
  x: number;
  y: number;
  /** `field` is small. `folded` only anchors a wire whose row is out of sight. */
  look?: "field" | "folded";
}

export type Row = { height: number } & (
  | { kind: "ports"; left?: Socket; right?: Socket }
  | { kind: "field"; field: Field; form: Form }
  | { kind: "callback"; port: Port; field?: Field }
  | { kind: "setting"; setting: "retries" | "timeout" }
  | { kind: "tabs"; tabs: Tab[] }
);

export interface Shape {
  look: "card" | "tile" | "note";
  width: number;
  height: number;
  rows: Row[];
  sockets: Socket[];
  canUnfold: boolean;
}

const TILE = 48;
const TILES = new Set(["tool", "callback"]);

/** `tab` is unset while the node is collapsed. */
export function shapeOf(node: GraphNode, type: NodeType | undefined, ports: Ports, wired: Wired, tab?: Tab): Shape {
  const strays = straySockets(ports, wired);
  const isBuiltin = type !== undefined && !type.is_custom;
  if (isBuiltin && node.type === "note") return noteShape(node, strays);
  if (isBuiltin && TILES.has(node.type)) return tileShape(ports, wired, strays);

  const card = new Card(node.type === "user_input" ? 184 : 264);
  const fields = type?.fields ?? [];
  const callbacks = ports.inputs.filter((port) => roleOf(port, "target") === "callback");
  const plainFields = fields.filter((field) => !callbacks.some(({ id }) => id === field.id));
  const sockets = new Map(ports.inputs.filter(({ id }) => isSocketOf(fields, id)).map((port) => [port.id, port]));
  const inputs = ports.inputs.filter((port) => !sockets.has(port.id) && !callbacks.includes(port));

  const isShown = (side: Side) => (port: Port) =>
    !port.advanced ||
    tab !== undefined ||
    wired[side].has(port.id) ||
    (port === ports.outputs[0] && port.id !== "error");
  card.addPorts(inputs.filter(isShown("target")), ports.outputs, isShown("source"), strays);

  const isBasic = (field: Field) => !field.advanced || field.required;
  const addField = (field: Field) => card.addField(field, node.data[field.id], sockets.get(field.id));
  plainFields.filter(isBasic).forEach(addField);
  const others = plainFields.filter((field) => !isBasic(field));
  if (tab !== "settings") others.filter(({ id }) => wired.target.has(id) && sockets.has(id)).forEach(addField);
  if (tab !== "callbacks") card.addFolded(callbacks.filter(({ id }) => wired.target.has(id)));
  if (tab) card.add({ kind: "tabs", height: 38, tabs: callbacks.length ? ["settings", "callbacks"] : ["settings"] });
  if (tab === "callbacks") for (const port of callbacks) card.addCallback(port, fields);
  if (tab === "settings") {
    others.forEach(addField);
    for (const setting of ["retries", "timeout"] as const) card.add({ kind: "setting", height: 32, setting });
  }
  return card.finish(type !== undefined);
}

const isSocketOf = (fields: Field[], id: string) => fields.some((field) => field.id === id && !field.fixed);

function straySockets(ports: Ports, wired: Wired): Socket[] {
  const lacking = (side: Side, known: Port[], edge: Edge): Socket[] =>
    [...wired[side]]
      .filter((id) => !known.some((port) => port.id === id))
      .map((id) => ({ id, side, edge, x: 0, y: 0 }));
  return [...lacking("target", ports.inputs, "left"), ...lacking("source", ports.outputs, "right")];
}

function tileShape(ports: Ports, wired: Wired, strays: Socket[]): Shape {
  const outputs = ports.outputs.map(
    (port): Socket => ({ id: port.id, side: "source", port, edge: "left", x: 0, y: 24 }),
  );
  const inputs = ports.inputs
    .filter(({ id }) => wired.target.has(id))
    .map((port): Socket => ({ id: port.id, side: "target", port, edge: "top", x: 0, y: 0 }));
  const onTop = [...inputs, ...strays].map((socket): Socket => ({ ...socket, edge: "top", x: TILE / 2 }));
  return { look: "tile", width: TILE, height: TILE, rows: [], sockets: [...outputs, ...onTop], canUnfold: false };
}

function noteShape(node: GraphNode, strays: Socket[]): Shape {
  const lines = String(node.data.text ?? "")
    .split("\n")
    .reduce((count, line) => count + Math.max(1, Math.ceil(line.length / 32)), 0);
  const height = Math.min(Math.max(48 + lines * 18, 104), 480);
  const sockets = strays.map((socket): Socket => ({ ...socket, edge: "left", y: 16 }));
  return { look: "note", width: 240, height, rows: [], sockets, canUnfold: false };
}

export const socketAt = ({ sockets }: Shape, end: End): Socket | undefined =>
  sockets.find(({ id, side }) => id === end.port && side === end.side);
