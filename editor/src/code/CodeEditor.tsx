import { type ComponentType, useEffect, useState } from "react";
import type { MonacoProps } from "./MonacoBox";

/** Monaco is larger than all the rest of the page, so it is fetched when it is first needed. */
export function CodeEditor(props: MonacoProps) {
  const [loaded, setLoaded] = useState<{ MonacoBox: ComponentType<MonacoProps> } | "failed">();
  useEffect(() => {
    import("./MonacoBox").then(setLoaded, () => setLoaded("failed"));
  }, []);
  return (
    <div className="min-h-0 flex-1 overflow-hidden rounded-lg border bg-sunken">
      {typeof loaded === "object" ? (
        <loaded.MonacoBox {...props} />
      ) : (
        <p role="status" className={`grid h-full place-items-center ${loaded ? "text-bad" : "text-soft"}`}>
          {loaded ? "The code editor did not load. Check that wirework edit is running, and reload." : "Loading…"}
        </p>
      )}
    </div>
  );
}
