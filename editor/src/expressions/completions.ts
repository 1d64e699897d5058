import { api, ok } from "../api/client";
import { kindOf, nodeAt, portsOf } from "../flow/ports";
import { shown } from "../flow/store";
import { nodeType } from "../project/catalogue";
import { lastRunId } from "../runs/store";
import { type Spot, stepsOf } from "./caret";
import { previewOf } from "./previews";
import { readableNodes, surroundingsOf } from "./surroundings";

export interface Completion {
  name: string;
  detail: string;
}

const MOST_SHOWN = 100;
const ABOUT: Record<string, string> = {
  input: "What came in",
  meta: "The input's metadata",
  nodes: "Another node's output",
  turn: "The message, data and session",
  item: "This pass's item",
  index: "This pass's number, from 0",
  secrets: "A value from .env",
};

const vocabulary = () => ok(api.GET("/api/editor/vocabulary"));
const bare = (names: string[]): Completion[] => names.map((name) => ({ name, detail: "" }));

/** All that can stand at a spot, whatever has been typed of it. */
export async function candidates(nodeId: string, kind: Spot["kind"], holder: string): Promise<Completion[]> {
  const drawing = shown();
  const around = surroundingsOf(drawing, nodeId);
  if (kind === "filter") return bare((await vocabulary()).filters);
  if (kind === "name") {
    const names = (await vocabulary()).names.filter((name) => around.loops.length || !["item", "index"].includes(name));
    return names.map((name) => ({ name, detail: ABOUT[name] ?? "" }));
  }
  const [root, id, ...deeper] = stepsOf(holder);
  if (root === "secrets") return id === undefined ? bare((await vocabulary()).secrets) : [];
  if (root === "turn" && id === undefined) return bare((await vocabulary()).turn_keys);
  if (root === "nodes" && id === undefined) {
    return readableNodes(drawing, around).map((node) => ({ name: node.id, detail: nodeType(node.type)?.label ?? "" }));
  }
  if (root === "nodes" && id !== undefined && !deeper.length) {
    const node = nodeAt(drawing, id);
    const outputs = node ? portsOf(node, drawing.analysis).outputs : [];
    return outputs
      .filter(({ gives }) => kindOf(gives) === "data")
      .map((port) => ({ name: port.id, detail: port.gives }));
  }
  if (lastRunId() === null) return [];
  const { keys = [] } = await previewOf(nodeId, `{{ ${holder} }}`, false);
  return keys.map(({ name, sample }) => ({ name, detail: sample }));
}

/** Those that begin with it come first. A word that is whole needs no completing. */
export function matching(all: Completion[], typed: string): Completion[] {
  const wanted = typed.toLowerCase();
  const place = ({ name }: Completion) => name.toLowerCase().indexOf(wanted);
  if (all.some(({ name }) => name === typed)) return [];
  const within = wanted.length > 1 ? all.filter((each) => place(each) > 0) : [];
  return [...all.filter((each) => place(each) === 0), ...within].slice(0, MOST_SHOWN);
}
