import { ApiError, api, messageOf, ok } from "../api/client";
import type { FlowState } from "../api/types";
import { isTyping, showFlow, useFlow } from "./store";

const TYPING_DELAY_MS = 400;

let timer: ReturnType<typeof setTimeout> | undefined;
let queue: Promise<unknown> = Promise.resolve();

/** Reads and writes take turns, so that a save is never mistaken for somebody else's change. */
function inTurn<T>(work: () => Promise<T>): Promise<T> {
  const done = queue.then(work);
  queue = done.catch(() => undefined);
  return done;
}

export function readFlow(flow: string): Promise<FlowState> {
  return ok(api.GET("/api/editor/flows/{flow}", { params: { path: { flow } } }));
}

/** Whether the file now holds every edit. */
export function saveNow(): Promise<boolean> {
  clearTimeout(timer);
  return inTurn(async () => {
    if (useFlow.getState().status !== "saved") await save();
    while (useFlow.getState().status === "unsaved") await save();
    return useFlow.getState().status === "saved";
  });
}

/** A save that conflicts is sent all the same: the server keeps it as a version that can be restored. */
async function save(): Promise<void> {
  const { name, graph, revision } = useFlow.getState();
  if (name === null) return;
  const isStillOpen = () => useFlow.getState().name === name && useFlow.getState().revision === revision;
  try {
    const body = { graph, base_revision: revision };
    const saved = await ok(api.PUT("/api/editor/flows/{flow}", { params: { path: { flow: name } }, body }));
    const status = useFlow.getState().graph === graph ? "saved" : "unsaved";
    if (isStillOpen()) useFlow.setState({ ...saved, status, failure: null });
  } catch (error) {
    const status = error instanceof ApiError && error.code === "conflict" ? "conflict" : "failed";
    if (isStillOpen()) useFlow.setState({ status, failure: messageOf(error) });
  }
}

/** Take in what has happened to the file, or to anything that its checks depend on. */
export function refreshFlow(): Promise<void> {
  return inTurn(async () => {
    const { name } = useFlow.getState();
    if (name === null) return;
    const flow = await readFlow(name);
    const now = useFlow.getState();
    if (now.name !== name) return;
    if (now.status !== "saved") await save();
    else if (flow.revision === now.revision) useFlow.setState({ analysis: flow.analysis });
    else showFlow(flow);
  });
}

export function startAutosave(): void {
  useFlow.subscribe((state, before) => {
    if (state.graph === before.graph || state.status === "saved") return;
    clearTimeout(timer);
    timer = setTimeout(() => inTurn(saveIfNeeded), isTyping() ? TYPING_DELAY_MS : 0);
  });
  addEventListener("beforeunload", (event) => {
    if (useFlow.getState().status === "saved") return;
    void saveNow();
    event.preventDefault();
  });
}

async function saveIfNeeded(): Promise<void> {
  if (useFlow.getState().status !== "saved") await save();
}
