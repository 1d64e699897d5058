import { type ReactNode, useLayoutEffect, useRef } from "react";
import { createPortal } from "react-dom";

const GAP = 6;

/** Under an element of the canvas, or else over it, at the page's own scale and outside all that could clip it. */
export function Floating({ anchor, children }: { anchor: Element; children: ReactNode }) {
  const panel = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    let frame = 0;
    // The canvas pans and zooms by a transform, of which no event tells.
    const follow = () => {
      const { offsetWidth: width, offsetHeight: height, style } = panel.current as HTMLDivElement;
      const { left, top, bottom } = anchor.getBoundingClientRect();
      const fitsBelow = bottom + height + 2 * GAP <= innerHeight;
      style.left = `${Math.max(GAP, Math.min(left, innerWidth - width - GAP))}px`;
      style.top = `${fitsBelow ? bottom + GAP : Math.max(GAP, top - height - GAP)}px`;
      frame = requestAnimationFrame(follow);
    };
    follow();
    return () => cancelAnimationFrame(frame);
  }, [anchor]);
  return createPortal(
    <div
      ref={panel}
      className="pointer-events-none fixed z-50 w-80 divide-y overflow-hidden rounded-lg border bg-raised text-xs shadow-float"
    >
      {children}
    </div>,
    document.body,
  );
}
