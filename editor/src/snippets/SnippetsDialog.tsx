import { useEffect, useState } from "react";
import { api, messageOf, ok } from "../api/client";
import type { Schemas } from "../api/types";
import { useFlow } from "../flow/store";
import { isError } from "../problems/isError";
import { Dialog } from "../ui/Dialog";
import { Entry, Section, Told } from "../ui/forms";
import { Tabs } from "../ui/Tabs";
import { CodeSample } from "./CodeSample";
import { closeSnippets, useSnippets } from "./store";

const SERVE = "export WIREWORK_API_KEY=choose-a-long-random-key\nwirework serve";
const ADDRESS = /^https?:\/\/\S+$/;

export function SnippetsDialog({ flow }: { flow: string }) {
  const server = useSnippets((state) => state.server);
  const hasErrors = useFlow((state) => state.analysis.problems.some(isError));
  const { snippets, failure } = useSnippetsFor(flow, server.trim());
  const [title, setTitle] = useState<string>();
  const shown = snippets.find((snippet) => snippet.title === title) ?? snippets[0];
  return (
    <Dialog title="Call this flow from code" className="w-170" onClose={closeSnippets}>
      <div className="flex flex-col gap-5">
        {hasErrors && <Told notes={["This flow has errors. Mend them before you serve it."]} />}
        <Section title="1. Serve the project" hint="In its folder. Give the caller the same WIREWORK_API_KEY.">
          <CodeSample label="the commands" code={SERVE} />
        </Section>
        <Section title="2. Call the flow" hint="Each call is a run.">
          <Entry
            label="Server"
            hint="Where wirework serve listens."
            value={server}
            onChange={(event) => useSnippets.setState({ server: event.target.value })}
          />
          <div className="flex h-80 flex-col gap-2">
            <Told failure={failure} />
            {shown && (
              <>
                <div className="h-8 shrink-0 border-b">
                  <Tabs
                    label="Kind of client"
                    tabs={snippets.map(({ title }) => ({ id: title, title }))}
                    current={shown.title}
                    onChoose={setTitle}
                  />
                </div>
                <CodeSample label="the snippet" code={shown.code} />
                <p className="wrap-anywhere text-soft text-xs">{shown.note}</p>
              </>
            )}
          </div>
        </Section>
      </div>
    </Dialog>
  );
}

function useSnippetsFor(flow: string, server: string) {
  const [state, setState] = useState<{ snippets: Schemas["Snippet"][]; failure?: string }>({ snippets: [] });
  useEffect(() => {
    if (!ADDRESS.test(server))
      return setState({ snippets: [], failure: "Enter an address such as http://127.0.0.1:8400." });
    let isWanted = true;
    ok(api.GET("/api/editor/flows/{flow}/snippets", { params: { path: { flow }, query: { server } } })).then(
      (snippets) => isWanted && setState({ snippets }),
      (error) => isWanted && setState({ snippets: [], failure: messageOf(error) }),
    );
    return () => {
      isWanted = false;
    };
  }, [flow, server]);
  return state;
}
