/** Small pieces that the chat and the run panels share. */
import type { LucideIcon } from "lucide-react";
import { type ReactNode, useState } from "react";
import { jumpTo } from "../canvas/camera";
import { nodeAt } from "../flow/ports";
import { shown } from "../flow/store";
import { openPanel } from "../shell/store";
import { toast } from "../ui/toasts";
import { asText } from "./figures";
import { placeOf, stepName } from "./paths";
import type { Step } from "./run";
import { useRuns } from "./store";

const LONGEST = 5000;

/** Run data, as text. A value can be megabytes long, so only its start is drawn unasked. */
export function Value({ value, className = "" }: { value: unknown; className?: string }) {
  const [isWhole, setWhole] = useState(false);
  const text = asText(value);
  return (
    <div className={`wrap-anywhere whitespace-pre-wrap font-mono text-[11.5px] leading-[17px] ${className}`}>
      {(isWhole ? text : text.slice(0, LONGEST)) || <span className="font-sans text-soft italic">Empty text</span>}
      {!isWhole && text.length > LONGEST && (
        <button type="button" className="block font-sans text-accent underline" onClick={() => setWhole(true)}>
          Show all {text.length.toLocaleString("en")} characters
        </button>
      )}
    </div>
  );
}

export function Empty({ icon: Icon, children }: { icon: LucideIcon; children: ReactNode }) {
  return (
    <div className="m-auto flex max-w-72 flex-col items-center gap-2 p-5 text-center text-soft">
      <Icon size={22} strokeWidth={1.5} aria-hidden />
      {children}
    </div>
  );
}

export function showStep(path: string): void {
  const { node } = placeOf(path, shown().graph);
  if (!nodeAt(shown(), node)) return void toast(`The flow no longer has a node "${node}".`);
  useRuns.setState({ chosen: path });
  openPanel.bottom("node");
  // The panel takes its room from the canvas first.
  requestAnimationFrame(() => requestAnimationFrame(() => jumpTo(node)));
}

export function StepLink({ path, onFollow }: { path: string; onFollow?(): void }) {
  const go = () => {
    onFollow?.();
    showStep(path);
  };
  return (
    <button type="button" title="Show it on the canvas" className="wrap-anywhere font-semibold underline" onClick={go}>
      {stepName(path)}
    </button>
  );
}

export function Progress({ progress: { text, done, total } }: { progress: NonNullable<Step["progress"]> }) {
  const percent = total ? Math.min(100, Math.floor(((done ?? 0) / total) * 100)) : undefined;
  return (
    <div className="w-full text-soft text-xs">
      <div className="flex justify-between gap-2">
        <span className="wrap-anywhere">{text}</span>
        {percent !== undefined && <span className="tabular-nums">{percent}%</span>}
      </div>
      {percent !== undefined && (
        <div role="progressbar" aria-label={text} aria-valuenow={percent} className="mt-1 h-1 rounded-full bg-line">
          <div className="h-full rounded-full bg-accent" style={{ width: `${percent}%` }} />
        </div>
      )}
    </div>
  );
}
