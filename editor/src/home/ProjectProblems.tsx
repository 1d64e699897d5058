import { TriangleAlert } from "lucide-react";
import { useProject } from "../project/project";

/** Those that belong to no flow: a custom node that does not load, or a mistake in the settings. */
export function ProjectProblems() {
  const problems = useProject((project) => project.problems);
  if (problems.length === 0) return null;
  return (
    <section aria-label="Project problems" className="-mb-3 rounded-xl border border-bad/30 bg-bad-soft p-4">
      <h2 className="flex items-center gap-2 font-semibold text-bad">
        <TriangleAlert size={15} aria-hidden />
        Project problems
      </h2>
      <ul className="mt-2 flex flex-col gap-1.5">
        {problems.map(({ file, line, message }) => (
          <li key={`${file} ${line} ${message}`} className="wrap-anywhere whitespace-pre-wrap">
            {file && <code className="mr-2 font-mono font-semibold text-xs">{line ? `${file}:${line}` : file}</code>}
            {message}
          </li>
        ))}
      </ul>
    </section>
  );
}
