import { CircleAlert, TriangleAlert } from "lucide-react";
import type { NodeView } from "../canvas/elements";
import { isError } from "../problems/isError";
import { openPanel } from "../shell/store";

/** The worst problem, under the node. The list has them all. */
export function NodeProblems({ view: { problems, shape } }: { view: NodeView }) {
  const worst = problems.find(isError) ?? problems[0];
  if (!worst) return null;
  const Icon = isError(worst) ? CircleAlert : TriangleAlert;
  const text = worst.code === "unreachable-node" ? "Not connected yet" : worst.message;
  return (
    <button
      type="button"
      data-problem={worst.code}
      title={problems.map(({ message }) => message).join("\n\n")}
      onClick={() => openPanel.bottom("problems")}
      style={{ maxWidth: Math.max(shape.width, 184) }}
      className={`nodrag flex items-start gap-1.5 rounded-md px-2 py-1 text-left text-[11px] leading-4 ${isError(worst) ? "bg-bad-soft text-bad" : "bg-warn-soft text-warn"}`}
    >
      <Icon size={13} className="mt-px shrink-0" aria-hidden />
      <span className="line-clamp-2">{text}</span>
      {problems.length > 1 && <span className="font-semibold">+{problems.length - 1}</span>}
    </button>
  );
}
