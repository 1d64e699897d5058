import { useDragging } from "../canvas/dragging";
import type { NodeView } from "../canvas/elements";
import { callbackEnds } from "../flow/connecting";
import { shown } from "../flow/store";

/** A node whose callback sockets are folded away takes a callback's wire anywhere on its card, and says so. */
export function CallbackTarget({ view: { node, shape } }: { view: NodeView }) {
  const { from, judge } = useDragging();
  const ends = from && judge ? callbackEnds(shown(), from, node.id, judge) : [];
  const isShown = (port: string) => shape.sockets.some(({ id, look }) => id === port && look !== "folded");
  if (ends.every(({ port }) => isShown(port))) return null;
  return (
    <div className="pointer-events-none absolute inset-0 grid place-items-center rounded-xl bg-raised/85 font-semibold text-good text-lg ring-3 ring-good">
      Drop the callback here
    </div>
  );
}
