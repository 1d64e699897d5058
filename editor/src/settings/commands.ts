import type { Command } from "../commands/command";

export const settingsCommands: Command[] = [];
