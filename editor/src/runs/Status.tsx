import { Ban, Check, CircleX, Clock, LoaderCircle, type LucideIcon, Pause, SkipForward, Unplug } from "lucide-react";
import { isReused, type RunStatus, type Step, type StepStatus } from "./run";

type Status = RunStatus | StepStatus;

export const LOOKS: Record<Status, { word: string; icon: LucideIcon; ink: string; ground: string }> = {
  queued: { word: "Queued", icon: Clock, ink: "text-soft", ground: "bg-hover" },
  running: { word: "Running", icon: LoaderCircle, ink: "text-accent", ground: "bg-accent-soft" },
  completed: { word: "Done", icon: Check, ink: "text-good", ground: "bg-good-soft" },
  skipped: { word: "Skipped", icon: SkipForward, ink: "text-soft", ground: "bg-hover" },
  failed: { word: "Failed", icon: CircleX, ink: "text-bad", ground: "bg-bad-soft" },
  paused: { word: "Paused", icon: Pause, ink: "text-warn", ground: "bg-warn-soft" },
  interrupted: { word: "Interrupted", icon: Unplug, ink: "text-warn", ground: "bg-warn-soft" },
  cancelled: { word: "Stopped", icon: Ban, ink: "text-soft", ground: "bg-hover" },
};

export const wordFor = (step: Step): string => (isReused(step) ? "Reused" : LOOKS[step.status].word);

export function StatusIcon({ status, word = LOOKS[status].word }: { status: Status; word?: string }) {
  const { icon: Icon, ink } = LOOKS[status];
  const motion = status === "running" ? "motion-safe:animate-spin" : "";
  return <Icon size={13} role="img" aria-label={word} className={`shrink-0 ${ink} ${motion}`} />;
}
