import { createRoot } from "react-dom/client";
import { startView } from "./canvas/view";
import { startAutosave } from "./flow/saving";
import { startRuns } from "./runs/start";
import { App } from "./shell/App";
import { startNavigation } from "./shell/navigation";
import { startTheme } from "./shell/preferences";
import "./styles/theme.css";
import "./styles/canvas.css";

startTheme();
startView();
startAutosave();
startRuns();
startNavigation();
createRoot(document.getElementById("root") as HTMLElement).render(<App />);
