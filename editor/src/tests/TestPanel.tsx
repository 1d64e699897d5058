import { FlaskConical, Play } from "lucide-react";
import { useEffect } from "react";
import type { Schemas } from "../api/types";
import { useFlow } from "../flow/store";
import { Empty } from "../runs/parts";
import { Button } from "../ui/Button";
import { CaseRow } from "./CaseRow";
import { loadTests, runTests, useTests } from "./store";
import { Unreached } from "./Unreached";

export function TestPanel() {
  const flow = useFlow(({ name }) => name);
  const listing = useTests((tests) => tests.listing);
  const trouble = useTests((tests) => tests.trouble);
  useEffect(() => {
    if (flow === null) return;
    void loadTests();
    // The file is edited in another window.
    addEventListener("focus", loadTests);
    return () => removeEventListener("focus", loadTests);
  }, [flow]);
  const isEmpty = listing && !listing.cases.length && !listing.problems.length;
  return (
    <>
      {listing && !isEmpty && <Heading listing={listing} />}
      <div className="flex min-h-0 flex-1 flex-col overflow-y-auto">
        {trouble && <Alert text={trouble} />}
        {listing?.problems.map(({ file, line, message, severity }) => (
          <Alert
            key={`${file} ${line} ${message}`}
            text={message}
            place={[file, line !== null && `line ${line}`].filter(Boolean).join(", ")}
            isWarning={severity === "warning"}
          />
        ))}
        {!listing && !trouble && <p className="m-auto text-soft">Reading the tests…</p>}
        {isEmpty ? (
          <Empty icon={FlaskConical}>
            <p className="font-medium text-ink">No tests yet</p>
            <p className="wrap-anywhere">
              Chat with the flow, then choose Save as test under a reply. Or write cases in {listing.file}.
            </p>
          </Empty>
        ) : (
          <ul aria-label="Cases">
            {listing?.cases.map((name) => (
              <CaseRow key={name} name={name} />
            ))}
          </ul>
        )}
        <Unreached />
      </div>
    </>
  );
}

function Heading({ listing: { file, cases } }: { listing: Schemas["FlowTests"] }) {
  const { outcomes, running, isStale } = useTests();
  const failed = [...outcomes.values()].filter(({ failures }) => failures.length).length;
  const counts = { failed, passed: outcomes.size - failed, "not run": cases.length - outcomes.size };
  const tally = Object.entries(counts).flatMap(([word, count]) => (count ? `${count} ${word}` : []));
  return (
    <div className="flex shrink-0 items-center gap-2 border-b py-2 pr-2 pl-3.5">
      <div className="min-w-0 flex-1">
        <p className="truncate font-medium" title={file}>
          {file}
        </p>
        <p role="status" className={`text-xs ${failed && !running ? "text-bad" : "text-soft"}`}>
          {running ? "Running…" : tally.join(", ") || "Cannot be read"}
          {isStale && !running && " · before the last edit"}
        </p>
      </div>
      <Button icon={Play} look="primary" disabled={running !== null} onClick={() => runTests()}>
        Run all
      </Button>
    </div>
  );
}

function Alert({ text, place, isWarning }: { text: string; place?: string; isWarning?: boolean }) {
  const look = isWarning ? "bg-warn-soft text-warn" : "bg-bad-soft text-bad";
  return (
    <p role="alert" className={`wrap-anywhere mx-2 mt-2 whitespace-pre-wrap rounded-md px-2.5 py-2 ${look}`}>
      {place && <span className="block font-semibold">{place}</span>}
      {text}
    </p>
  );
}
