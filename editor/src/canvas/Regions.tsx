import { ViewportPortal } from "@xyflow/react";
import { useShallow } from "zustand/react/shallow";
import { shown, useFlow } from "../flow/store";
import { around } from "./boxes";
import type { CanvasNode } from "./elements";
import { boxOf } from "./placing";
import { useView } from "./view";

const LOOKS = {
  loop: "border-amber-500/40 bg-amber-400/10 text-warn",
  group: "border-sky-500/40 bg-sky-400/10 text-soft",
};

/** The shading behind loop bodies and parallel groups. */
export function Regions() {
  const { loops, groups } = useFlow((state) => shown(state).analysis);
  return (
    <ViewportPortal>
      {loops.map(({ id, body }) => {
        const holdsLoop = loops.some((inner) => body.includes(inner.id));
        return <Region key={id} kind="loop" title={`Each pass of ${id}`} members={body} margin={holdsLoop ? 30 : 20} />;
      })}
      {groups.map((members) => (
        <Region key={members.join()} kind="group" title="In parallel" members={members} margin={16} />
      ))}
    </ViewportPortal>
  );
}

function Region(props: { kind: keyof typeof LOOKS; title: string; members: string[]; margin: number }) {
  const box = useView(useShallow(({ nodes }) => shadingOf(nodes, new Set(props.members), props.margin)));
  if (!box) return null;
  return (
    <div
      data-region={props.kind}
      className={`pointer-events-none absolute -z-10 rounded-2xl border border-dashed px-3 py-1.5 font-medium text-[11px] ${LOOKS[props.kind]}`}
      style={box}
    >
      {props.title}
    </div>
  );
}

function shadingOf(nodes: CanvasNode[], ids: ReadonlySet<string>, margin: number) {
  const members = nodes.filter(({ id }) => ids.has(id));
  if (!members.length) return undefined;
  const { x, y, width, height } = around(members.map(({ position, data }) => boxOf(position, data)));
  return { left: x - margin, top: y - margin * 2.5, width: width + margin * 2, height: height + margin * 3.5 };
}
