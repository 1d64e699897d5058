import { GitBranch } from "lucide-react";
import { jumpTo } from "../canvas/camera";
import { useFlow } from "../flow/store";
import { useTests } from "./store";

export function Unreached() {
  const branches = useTests(({ unreached }) => unreached);
  const file = useFlow((state) => state.file);
  if (!branches) return null;
  if (!branches.length) return <p className="px-3.5 py-3 text-soft">Every branch is reached.</p>;
  const look = "flex w-full items-center gap-2 rounded-md px-2 py-1.5 text-left";
  return (
    <section aria-labelledby="unreached" className="p-1.5">
      <h2 id="unreached" className="px-2 py-1.5 font-semibold">
        Branches that no case reaches
      </h2>
      <ul>
        {branches.map(({ flow, node, port }) => {
          const content = (
            <>
              <GitBranch size={13} className="shrink-0 text-warn" aria-hidden />
              <span className="wrap-anywhere min-w-0">{`${node}.${port}`}</span>
            </>
          );
          return (
            <li key={`${flow} ${node}.${port}`}>
              {flow === file ? (
                <button type="button" className={`${look} hover:bg-hover`} onClick={() => jumpTo(node)}>
                  {content}
                </button>
              ) : (
                <div className={look}>
                  {content} <span className="wrap-anywhere text-soft text-xs">in {flow}</span>
                </div>
              )}
            </li>
          );
        })}
      </ul>
    </section>
  );
}
