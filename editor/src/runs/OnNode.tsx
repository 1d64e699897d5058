/** What a node shows of the run. Each reads its own entry only, so an event draws one node again, not all. */

import { counted } from "../ui/counted";
import { duration, spending, spendingInFull } from "./figures";
import { Progress } from "./parts";
import { leadingStep } from "./paths";
import { isReused, secondsOf, usageOf } from "./run";
import { LOOKS, StatusIcon } from "./Status";
import { useRuns } from "./store";

const LOG_LINES = 3;

const useNodeRun = (id: string) => useRuns(({ nodes }) => nodes.get(id));

export function useNodeStatus(id: string): string | undefined {
  return useRuns(({ nodes }) => leadingStep(nodes.get(id)?.steps ?? [])?.status);
}

export function RunBadge({ id, isCompact }: { id: string; isCompact: boolean }) {
  const { steps = [], passes = 0 } = useNodeRun(id) ?? {};
  const status = leadingStep(steps)?.status;
  if (!status) return null;
  const { word, ink, ground } = LOOKS[status];
  const usage = usageOf(steps);
  const hasWorked = steps.some(({ spans }) => spans.length);
  const time = hasWorked && (status === "completed" || status === "failed") ? [duration(secondsOf(steps))] : [];
  const parts = [
    ...(status !== "completed" ? [word] : hasWorked ? [] : ["Reused"]),
    ...(passes ? [counted(passes, "pass", "passes")] : []),
    ...time,
    ...spending(usage),
  ];
  return (
    <div
      data-run-badge
      title={[parts.join(" · "), spendingInFull(usage)].join("\n").trim()}
      className={`flex h-5 items-center gap-1 rounded-full px-1.5 font-medium text-[11px] tabular-nums ${ink} ${ground}`}
    >
      <StatusIcon status={status} />
      {!isCompact && parts.join(" · ")}
    </div>
  );
}

/** Under the node: why it was skipped or failed, how far it is, and the end of its log. */
export function NodeLogs({ id }: { id: string }) {
  const steps = useNodeRun(id)?.steps ?? [];
  const step = leadingStep(steps);
  if (!step) return null;
  const logs = steps.flatMap((each) => (isReused(each) ? [] : each.logs));
  const box = "max-w-full rounded-md px-2 py-1 text-[11px] leading-4";
  return (
    <>
      {step.reason && <p className={`${box} wrap-anywhere bg-hover text-soft`}>{step.reason}</p>}
      {step.error && (
        <div className={`${box} bg-bad-soft text-bad`} title={step.error.message}>
          <p className="wrap-anywhere line-clamp-3">{step.error.message}</p>
        </div>
      )}
      {step.progress && (
        <div className={`${box} w-full border bg-raised`}>
          <Progress progress={step.progress} />
        </div>
      )}
      {logs.length > 0 && (
        <div data-logs className={`${box} border bg-raised font-mono text-[10.5px]`}>
          {logs.length > LOG_LINES && <p className="text-soft">{counted(logs.length - LOG_LINES, "earlier line")}</p>}
          <p className="overflow-hidden text-ellipsis whitespace-pre">
            {logs
              .slice(-LOG_LINES)
              .map((line) => line.slice(0, 200).replaceAll("\n", " "))
              .join("\n")}
          </p>
        </div>
      )}
    </>
  );
}
