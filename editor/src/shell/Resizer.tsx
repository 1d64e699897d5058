import { type PointerEvent, useRef } from "react";

const STEP = 24;

const EDGES = {
  left: {
    orientation: "vertical",
    className: "inset-y-0 -left-0.75 w-1.25 cursor-col-resize",
    keys: { ArrowLeft: STEP, ArrowRight: -STEP } as Record<string, number>,
    place: (event: PointerEvent) => event.clientX,
  },
  top: {
    orientation: "horizontal",
    className: "inset-x-0 -top-0.75 h-1.25 cursor-row-resize",
    keys: { ArrowUp: STEP, ArrowDown: -STEP } as Record<string, number>,
    place: (event: PointerEvent) => event.clientY,
  },
} as const;

interface Props {
  label: string;
  edge: keyof typeof EDGES;
  size: number;
  least: number;
  most: number;
  /** Null asks for the usual size. */
  onResize(size: number | null): void;
}

/** The edge of a dock. Drag it, or use the arrow keys; a double-click resets it. */
export function Resizer({ label, edge, size, least, most, onResize }: Props) {
  const { orientation, className, keys, place } = EDGES[edge];
  const farEdge = useRef(0);
  const resize = (wanted: number) => onResize(Math.round(Math.max(least, Math.min(most, wanted))));
  return (
    <hr
      tabIndex={0}
      aria-label={label}
      aria-orientation={orientation}
      aria-valuenow={size}
      aria-valuemin={least}
      aria-valuemax={most}
      className={`absolute z-10 touch-none select-none border-0 transition-colors hover:bg-accent active:bg-accent ${edge === "left" ? "h-auto" : ""} ${className}`}
      onPointerDown={(event) => {
        farEdge.current = place(event) + size;
        event.currentTarget.setPointerCapture(event.pointerId);
      }}
      onPointerMove={(event) => {
        if (event.currentTarget.hasPointerCapture(event.pointerId)) resize(farEdge.current - place(event));
      }}
      onDoubleClick={() => onResize(null)}
      onKeyDown={(event) => {
        const step = keys[event.key];
        if (step === undefined) return;
        event.stopPropagation();
        resize(size + step);
      }}
    />
  );
}
