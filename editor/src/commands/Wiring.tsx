/** Wiring without a mouse: choose a socket of the selection, then one that fits it. */
import { useState } from "react";
import type { CanvasNode } from "../canvas/elements";
import { selectedNodes, useView } from "../canvas/view";
import { judgeFrom, withWire } from "../flow/connecting";
import { type End, edgeBetween, portsOf, type Side, typeOf } from "../flow/ports";
import { change, shown } from "../flow/store";
import { NodeIcon } from "../nodes/NodeIcon";
import { openQuickAdd } from "../shell/store";
import { type Option, Picker } from "./Picker";
import { quickAddPlace } from "./pointer";
import { closeCommandDialog, openWiring, useCommandDialog } from "./store";

export function Wiring() {
  const { from, onto } = useCommandDialog();
  const [options] = useState(() => (from ? farEnds(from, onto) : nearEnds()));
  const title = from ? `Wire ${from.node}.${from.port} to` : "Wire from";
  return <Picker title={title} placeholder={`${title}…`} options={options} onClose={closeCommandDialog} />;
}

function nearEnds(): Option[] {
  return (["source", "target"] as const).flatMap((side) =>
    socketsOf(selectedNodes(), side).map(({ end, ...option }) => ({ ...option, choose: () => openWiring(end) })),
  );
}

function farEnds(from: End, onto: string | undefined): Option[] {
  const judge = judgeFrom(shown(), from);
  const nodes = [...useView.getState().nodes].sort((one, other) => Number(!one.selected) - Number(!other.selected));
  const fitting = socketsOf(nodes, from.side === "source" ? "target" : "source").filter(({ end }) => !judge(end));
  const toNew = () => openQuickAdd({ screen: quickAddPlace().screen, from });
  const options = fitting
    .filter(({ end }) => onto === undefined || end.node === onto)
    .map(({ end, ...option }) => ({
      ...option,
      choose: () => change((graph) => withWire(graph, edgeBetween(from, end))),
    }));
  return onto === undefined ? [...options, { id: "new", group: "Or", title: "A new node…", choose: toNew }] : options;
}

function socketsOf(nodes: CanvasNode[], side: Side) {
  return nodes.flatMap(({ id, data: { node, type } }) =>
    portsOf(node, shown().analysis)[side === "source" ? "outputs" : "inputs"].map((port) => ({
      id: `${side} ${id}.${port.id}`,
      group: side === "source" ? "Outputs" : "Inputs",
      title: `${id}.${port.id}`,
      keywords: [port.label, node.label ?? ""],
      icon: <NodeIcon type={type} size={20} />,
      aside: `${side === "source" ? "gives" : "takes"} ${typeOf(port, side)}`,
      end: { node: id, port: port.id, side },
    })),
  );
}
