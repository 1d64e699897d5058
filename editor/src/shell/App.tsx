import { useEffect } from "react";
import { Commands } from "../commands/Commands";
import { readFlow } from "../flow/saving";
import { showFlow } from "../flow/store";
import { loadCatalogue } from "../project/catalogue";
import { reporting, Toasts } from "../ui/toasts";
import { Workspace } from "./Workspace";

export function App() {
  useEffect(() => {
    const name = new URLSearchParams(location.search).get("flow") ?? "";
    void reporting(
      loadCatalogue()
        .then(() => readFlow(name))
        .then(showFlow),
    );
  }, []);
  return (
    <div className="flex h-dvh flex-col">
      <header className="h-12 shrink-0 border-b" />
      <Workspace />
      <Commands />
      <Toasts />
    </div>
  );
}
