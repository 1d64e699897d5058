import { Check, Copy, Download } from "lucide-react";
import { useCallback } from "react";
import { api, ok } from "../api/client";
import type { Schemas } from "../api/types";
import { saveNow } from "../flow/saving";
import { useFlow } from "../flow/store";
import { useAnswer } from "../shell/useAnswer";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { Told } from "../ui/forms";
import { useCopy } from "../ui/useCopy";
import { closeExport, useExport } from "./store";

/** The name that `adk run` looks for. */
const FILE = "agent.py";

export function ExportDialog() {
  const agent = useExport((state) => state.agent);
  const flow = useFlow((state) => state.name);
  if (agent === null || flow === null) return null;
  return (
    <Dialog title={`Export ${agent} as ADK code`} className="w-200" onClose={closeExport}>
      <Asked flow={flow} agent={agent} />
    </Dialog>
  );
}

function Asked({ flow, agent }: { flow: string; agent: string }) {
  const ask = useCallback(async () => {
    if (!(await saveNow())) throw new Error("The flow has edits that are not saved. Keep or discard them first.");
    return ok(api.GET("/api/editor/flows/{flow}/export", { params: { path: { flow }, query: { agent } } }));
  }, [flow, agent]);
  const { value, failure } = useAnswer(ask);
  if (failure) return <Told failure={failure} />;
  return value ? <Module {...value} /> : <p className="text-soft">Writing the code…</p>;
}

function Module({ code, notes }: Schemas["Exported"]) {
  const { isCopied, copy } = useCopy(code);
  return (
    <div className="flex flex-col gap-2">
      <div className="mb-1 flex items-center gap-2">
        <p className="flex-1 text-soft">A Python module that defines root_agent, and runs without Wirework.</p>
        <Button icon={isCopied ? Check : Copy} onClick={copy}>
          {isCopied ? "Copied" : "Copy"}
        </Button>
        <Button icon={Download} look="primary" onClick={() => download(code)}>
          Download
        </Button>
      </div>
      <Told notes={notes} />
      <textarea
        readOnly
        aria-label="Exported code"
        wrap="off"
        spellCheck={false}
        value={code}
        className="h-[56vh] resize-none rounded-lg border bg-sunken p-3 font-mono text-xs"
      />
    </div>
  );
}

function download(code: string): void {
  const href = URL.createObjectURL(new Blob([code], { type: "text/x-python" }));
  Object.assign(document.createElement("a"), { href, download: FILE }).click();
  URL.revokeObjectURL(href);
}
