import { FileWarning } from "lucide-react";
import { useCallback } from "react";
import { useFlow } from "../flow/store";
import { Button } from "../ui/Button";
import { askFor } from "./dialogs/store";
import { readText } from "./flowFiles";
import { linesOf, SourceLines } from "./SourceLines";
import { useAnswer } from "./useAnswer";

const AROUND = 6;

/** In the place of the canvas, for a file that does not parse. Give it the revision as its key. */
export function Unreadable({ flow }: { flow: string }) {
  const file = useFlow((state) => state.file);
  const problems = useFlow((state) => state.analysis.problems).filter(({ is_here }) => is_here);
  const { value: text, failure } = useAnswer(useCallback(() => readText(flow), [flow]));
  const lines = text ? linesOf(text) : [];
  // A parser that runs out of text blames the line after the last.
  const blamed = problems.flatMap(({ line }) => (line === null ? [] : [Math.min(line, lines.length)]));
  const first = Math.max(1, (blamed[0] ?? 1) - AROUND);
  return (
    <main className="flex min-h-0 flex-1 overflow-auto bg-canvas p-8">
      <div className="m-auto flex w-180 max-w-full flex-col gap-4 rounded-xl border bg-panel p-6 shadow-card">
        <h1 className="flex items-center gap-2.5 font-semibold text-base">
          <FileWarning size={20} className="shrink-0 text-bad" aria-hidden />
          {file} cannot be read as a flow
        </h1>
        <div role="alert" className="flex flex-col gap-1.5">
          {problems.map(({ line, message }) => (
            <p key={`${line} ${message}`} className="wrap-anywhere whitespace-pre-wrap">
              {line !== null && <b className="font-semibold text-bad">Line {line}: </b>}
              {message}
            </p>
          ))}
        </div>
        {failure && <p className="text-soft">Its text cannot be shown. {failure}</p>}
        {lines.length > 0 && (
          <SourceLines
            label="The file's text"
            lines={lines.slice(first - 1, first + 2 * AROUND)}
            first={first}
            isMarked={(_, number) => blamed.includes(number)}
            mark="bg-bad-soft"
            className="max-h-96"
          />
        )}
        <div className="flex items-center justify-between gap-4">
          <p className="text-soft">The file is left as it is. Mend it in a text editor, and the flow appears here.</p>
          <Button onClick={() => askFor({ kind: "versions", flow })}>Earlier versions</Button>
        </div>
      </div>
    </main>
  );
}
