import type { ReactNode } from "react";
import { Dialog } from "../ui/Dialog";
import { KeyCaps } from "./KeyCaps";
import { commandGroups } from "./registry";
import { closeCommandDialog } from "./store";

const GESTURES = [
  ["Add a node", "Double-click"],
  ["Add to the selection", "Shift-click"],
  ["Select an area", "Shift-drag"],
  ["Go to the next node", "Tab, Enter"],
  ["Move the selection", "Arrow keys"],
];

export function KeyList() {
  return (
    <Dialog title="Keys" className="w-240" onClose={closeCommandDialog}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <div tabIndex={0} className="columns-3xs gap-8 outline-none!">
        {commandGroups().map(([heading, commands]) => (
          <Section
            key={heading}
            heading={heading}
            rows={commands
              .filter(({ keys }) => keys.length)
              .map(({ title, keys }) => [title, <KeyCaps key={title} keys={keys[0]} />])}
          />
        ))}
        <Section heading="On the canvas" rows={GESTURES} />
      </div>
    </Dialog>
  );
}

function Section({ heading, rows }: { heading: string; rows: ReactNode[][] }) {
  if (!rows.length) return null;
  return (
    <section className="break-inside-avoid pb-4">
      <h3 className="pb-1 font-semibold">{heading}</h3>
      <dl>
        {rows.map(([title, keys]) => (
          <div key={String(title)} className="flex min-h-6.5 items-center justify-between gap-3">
            <dt>{title}</dt>
            <dd className="flex shrink-0 text-soft text-xs">{keys}</dd>
          </div>
        ))}
      </dl>
    </section>
  );
}
