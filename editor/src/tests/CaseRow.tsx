import { CircleDashed, Play } from "lucide-react";
import type { Schemas } from "../api/types";
import { duration } from "../runs/figures";
import { StatusIcon } from "../runs/Status";
import { IconButton } from "../ui/Button";
import { runTests, useTests } from "./store";

const SIGNS: Record<string, string> = { "-": "bg-bad-soft text-bad", "+": "bg-good-soft text-good" };

export function CaseRow({ name }: { name: string }) {
  const outcome = useTests(({ outcomes }) => outcomes.get(name));
  const running = useTests((tests) => tests.running);
  const isRunning = running !== null && (running.name ?? name) === name;
  const status = isRunning ? "running" : outcome && (outcome.failures.length ? "failed" : "completed");
  return (
    <li data-case={status ?? "new"} className="border-b py-1.5 pr-1.5 pl-3.5">
      <div className="flex items-center gap-2">
        {status ? (
          <StatusIcon status={status} word={status === "completed" ? "Passed" : undefined} />
        ) : (
          <CircleDashed size={13} role="img" aria-label="Not run" className="shrink-0 text-soft" />
        )}
        <span className="wrap-anywhere min-w-0 flex-1">{name}</span>
        {outcome && !isRunning && <span className="text-soft text-xs tabular-nums">{duration(outcome.seconds)}</span>}
        <IconButton icon={Play} label={`Run ${name}`} disabled={running !== null} onClick={() => runTests(name)} />
      </div>
      {!isRunning &&
        // biome-ignore lint/suspicious/noArrayIndexKey: failures have no id, and no state
        outcome?.failures.map((failure, at) => <Failure key={at} failure={failure} />)}
    </li>
  );
}

function Failure({ failure: { message, line, turn, detail } }: { failure: Schemas["CaseFailure"] }) {
  const place = [turn !== null && `turn ${turn}`, line !== null && `line ${line}`].filter(Boolean).join(", ");
  return (
    <div className="my-1.5 mr-2 ml-5 flex flex-col gap-1">
      <p className="wrap-anywhere whitespace-pre-wrap text-xs leading-4.5">
        {message} <span className="whitespace-nowrap text-soft">{place}</span>
      </p>
      {detail && (
        <div data-diff className="overflow-hidden rounded-md border bg-sunken font-mono text-[11.5px] leading-[18px]">
          {detail.split("\n").map((text, at) => (
            // biome-ignore lint/suspicious/noArrayIndexKey: lines have no id, and no state
            <div key={at} className={`wrap-anywhere whitespace-pre-wrap px-2 ${SIGNS[text.charAt(0)] ?? ""}`}>
              {text || " "}
            </div>
          ))}
        </div>
      )}
    </div>
  );
}
