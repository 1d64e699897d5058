import { Plus } from "lucide-react";
import { useState } from "react";
import { useProject } from "../project/project";
import { askFor } from "../shell/dialogs/store";
import { Button } from "../ui/Button";
import { counted } from "../ui/counted";
import { ExampleCard, FlowCard } from "./Cards";
import { DeletedFlows } from "./DeletedFlows";
import { ProjectProblems } from "./ProjectProblems";

const GRID = "grid grid-cols-[repeat(auto-fill,minmax(17rem,1fr))] gap-3.5";
const FEW = 9;

export function Home() {
  const { name, flows, examples } = useProject();
  const [sought, setSought] = useState("");
  const words = flows.length > FEW ? sought.toLowerCase().split(/\s+/) : [];
  const found = flows.filter(({ file, title, description }) =>
    words.every((word) => [file, title, description].join(" ").toLowerCase().includes(word)),
  );
  return (
    <main className="min-h-0 flex-1 overflow-auto bg-canvas">
      <div className="mx-auto flex max-w-6xl flex-col gap-9 px-8 pt-10 pb-16">
        <div className="flex items-end gap-3">
          <div className="min-w-0 flex-1">
            <h1 className="truncate font-semibold text-2xl tracking-tight">{name}</h1>
            <p className="mt-1 text-sm text-soft">
              {counted(flows.length, "flow")} in this folder. Each is a file that you can edit here, in a text editor or
              with git.
            </p>
          </div>
          {flows.length > FEW && (
            <input
              type="search"
              aria-label="Find a flow"
              placeholder="Find a flow"
              className="control h-8.5 w-56 bg-panel"
              value={sought}
              onChange={(event) => setSought(event.target.value)}
            />
          )}
          <Button look="primary" icon={Plus} className="h-8.5! px-3.5!" onClick={() => askFor({ kind: "new" })}>
            New flow
          </Button>
        </div>
        <ProjectProblems />
        {found.length > 0 ? (
          <ul aria-label="Flows" className={GRID}>
            {found.map((flow) => (
              <FlowCard key={flow.file} flow={flow} />
            ))}
          </ul>
        ) : (
          <p className="rounded-xl border border-line-strong border-dashed p-10 text-center text-sm text-soft">
            {flows.length > 0 ? "No flow matches that." : "No flows yet. Make a new one, or start from an example."}
          </p>
        )}
        <DeletedFlows />
        {examples.length > 0 && (
          <section>
            <h2 className="font-semibold text-base">Start from an example</h2>
            <p className="mt-0.5 mb-4 text-soft">It is copied into the project, and is yours to change.</p>
            <ul aria-label="Examples" className={GRID}>
              {examples.map((example) => (
                <ExampleCard key={example.name} example={example} />
              ))}
            </ul>
          </section>
        )}
      </div>
    </main>
  );
}
