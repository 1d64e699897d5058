import { createRoot } from "react-dom/client";
import { startView } from "../canvas/view";
import { startAutosave } from "../flow/saving";
import { startRuns } from "../runs/start";
import { App } from "./App";

export function startPage(): void {
  startView();
  startAutosave();
  startRuns();
  createRoot(document.getElementById("root") as HTMLElement).render(<App />);
}
