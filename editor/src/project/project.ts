import { create } from "zustand";
import { api, ok } from "../api/client";
import type { Schemas } from "../api/types";

export type Project = Schemas["Overview"];

export const useProject = create<Project>(() => ({ name: "", flows: [], deleted: [], examples: [], problems: [] }));

let lastAsked = 0;
let lastTaken = 0;

export async function loadProject(): Promise<void> {
  const turn = ++lastAsked;
  const project = await ok(api.GET("/api/editor/project"));
  // A slow answer must not undo a newer one.
  if (turn < lastTaken) return;
  lastTaken = turn;
  useProject.setState(project);
}
