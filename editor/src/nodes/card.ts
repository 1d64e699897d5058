import type { Field, Port } from "../api/types";
import { fieldHeight, formOf, isStacked } from "../fields/forms";
import { kindOf, type Side, typeOf } from "../flow/ports";
import type { Edge, Row, Shape, Socket } from "./shape";

export const HEADER_HEIGHT = 44;
export const PADDING = 6;
const PORT_HEIGHT = 24;

export const roleOf = (port: Port, side: Side) => kindOf(typeOf(port, side));

/** Stacks the rows of a full-size node, and places the sockets beside them. */
export class Card {
  private readonly width: number;
  private readonly rows: Row[] = [];
  private readonly sockets: Socket[] = [];
  private bottom = HEADER_HEIGHT + PADDING;

  constructor(width: number) {
    this.width = width;
  }

  add(row: Row): void {
    this.rows.push(row);
    this.bottom += row.height;
  }

  /** Data enters on the left and leaves on the right. Structure runs the other way, and links from top to bottom. */
  addPorts(inputs: Port[], outputs: Port[], isShown: (output: Port) => boolean, strays: Socket[]): void {
    const sockets = [
      ...inputs.map((port) => this.socket(port, "target", EDGES.target[place(port, "target")])),
      ...outputs.filter(isShown).map((port) => this.socket(port, "source", EDGES.source[place(port, "source")])),
    ];
    const itself = sockets.find(({ side, edge }) => side === "source" && edge === "left");
    if (itself) this.sockets.push({ ...itself, y: HEADER_HEIGHT / 2 });
    this.sockets.push(...sockets.filter(({ edge }) => edge === "top" || edge === "bottom"));
    const inRows = [...sockets.filter((socket) => socket !== itself), ...strays];
    const [lefts, rights] = [
      inRows.filter(({ edge }) => edge === "left"),
      inRows.filter(({ edge }) => edge === "right"),
    ];
    for (let index = 0; index < Math.max(lefts.length, rights.length); index += 1) {
      this.addPortRow(lefts[index], rights[index]);
    }
  }

  addFolded(ports: Port[]): void {
    for (const port of ports) this.addPortRow(undefined, { ...this.socket(port, "target", "right"), look: "folded" });
  }

  addField(field: Field, value: unknown, port: Port | undefined): void {
    const form = formOf(field, value);
    const y = this.bottom + (isStacked(form) ? 12 : 16);
    if (port) this.sockets.push({ ...this.socket(port, "target", "left"), y, look: "field" });
    this.add({ kind: "field", field, form, height: fieldHeight(form, value) });
  }

  addCallback(port: Port, fields: Field[]): void {
    this.sockets.push({ ...this.socket(port, "target", "right"), y: this.bottom + 36 });
    this.add({ kind: "callback", port, field: fields.find(({ id }) => id === port.id), height: 54 });
  }

  finish(canUnfold: boolean): Shape {
    const height = this.bottom + PADDING;
    const sockets = this.sockets.map((socket) => (socket.edge === "bottom" ? { ...socket, y: height } : socket));
    return { look: "card", width: this.width, height, rows: this.rows, sockets, canUnfold };
  }

  private addPortRow(left: Socket | undefined, right: Socket | undefined): void {
    const y = this.bottom + PORT_HEIGHT / 2;
    if (left) this.sockets.push({ ...left, y });
    if (right) this.sockets.push({ ...right, x: this.width, y });
    this.add({ kind: "ports", left, right, height: PORT_HEIGHT });
  }

  private socket(port: Port, side: Side, edge: Edge): Socket {
    const x = edge === "left" ? 0 : edge === "right" ? this.width : this.width / 2;
    return { id: port.id, side, port, edge, x, y: 0 };
  }
}

const EDGES = {
  target: { data: "left", structure: "right", link: "top" },
  source: { data: "right", structure: "left", link: "bottom" },
} as const;

function place(port: Port, side: Side): "data" | "structure" | "link" {
  const role = roleOf(port, side);
  return role === "data" || role === "link" ? role : "structure";
}
