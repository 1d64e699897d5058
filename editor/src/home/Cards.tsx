import { CircleAlert, CircleCheck, Plus, Workflow } from "lucide-react";
import type { Project } from "../project/project";
import { askFor } from "../shell/dialogs/store";
import { FlowLink } from "../shell/FlowLink";
import { FlowMenu } from "../shell/FlowMenu";
import { counted } from "../ui/counted";

export function FlowCard({ flow }: { flow: Project["flows"][number] }) {
  const { name, file, title, description, errors } = flow;
  const Sign = errors > 0 ? CircleAlert : CircleCheck;
  return (
    <li className="relative">
      <FlowLink
        flow={name}
        className="flex h-full flex-col gap-2.5 rounded-xl border bg-panel p-4 shadow-card transition-colors hover:border-accent"
      >
        <span className="flex items-center gap-2.5 pr-7">
          <span className="grid size-8 shrink-0 place-items-center rounded-lg bg-accent-soft text-accent">
            <Workflow size={16} aria-hidden />
          </span>
          <span className="truncate font-semibold text-sm">{title || name}</span>
        </span>
        <span className="wrap-anywhere line-clamp-2 min-h-10 text-soft leading-5">{description}</span>
        <span className="mt-auto flex items-center justify-between gap-3 border-t pt-2.5 text-xs">
          <span className="truncate font-mono text-soft">{file}</span>
          <span className={`flex shrink-0 items-center gap-1 font-medium ${errors > 0 ? "text-bad" : "text-good"}`}>
            <Sign size={13} aria-hidden />
            {errors === 0 ? "Valid" : counted(errors, "error")}
          </span>
        </span>
      </FlowLink>
      <div className="absolute top-4.5 right-3">
        <FlowMenu flow={name} label={`Menu of ${name}`} />
      </div>
    </li>
  );
}

export function ExampleCard({ example }: { example: Project["examples"][number] }) {
  const { name, title, description } = example;
  return (
    <li>
      <button
        type="button"
        onClick={() => askFor({ kind: "new", example: name })}
        className="group flex size-full flex-col gap-1.5 rounded-xl border border-line-strong border-dashed p-4 text-left transition-colors hover:border-accent hover:border-solid hover:bg-panel"
      >
        <span className="flex w-full items-center justify-between gap-2 font-semibold">
          {title || name}
          <Plus size={15} className="shrink-0 text-soft group-hover:text-accent" aria-hidden />
        </span>
        <span className="line-clamp-3 text-soft leading-5">{description}</span>
      </button>
    </li>
  );
}
