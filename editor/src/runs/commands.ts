import type { Command } from "../commands/command";

export const runCommands: Command[] = [];
