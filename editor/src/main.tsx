import { createRoot } from "react-dom/client";
import { startView } from "./canvas/view";
import { startAutosave } from "./flow/saving";
import { App } from "./shell/App";
import "./styles/theme.css";
import "./styles/canvas.css";

startView();
startAutosave();
createRoot(document.getElementById("root") as HTMLElement).render(<App />);
