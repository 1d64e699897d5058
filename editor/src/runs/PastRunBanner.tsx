import { ArrowLeft, FlaskConical, History } from "lucide-react";
import { askToSave, canSave } from "../tests/store";
import { Button } from "../ui/Button";
import { moment } from "./figures";
import { closePast } from "./past";
import { LOOKS } from "./Status";
import { useRuns } from "./store";

export function PastRunBanner() {
  const run = useRuns(({ runs, past }) => runs.get(past ?? ""));
  if (!run) return null;
  return (
    <section
      aria-label="Past run"
      className="flex h-10 shrink-0 items-center gap-2 border-b bg-accent-soft pr-1.5 pl-3.5"
    >
      <History size={15} className="shrink-0 text-accent" aria-hidden />
      <p className="min-w-0 flex-1 truncate">
        <span className="font-semibold">The flow as it ran</span> · {moment(run.started)} · {LOOKS[run.status].word} ·
        Read-only
      </p>
      {canSave(run) && (
        <Button icon={FlaskConical} onClick={() => askToSave(run)}>
          Save as test
        </Button>
      )}
      <Button icon={ArrowLeft} onClick={closePast}>
        Back to editing
      </Button>
    </section>
  );
}
