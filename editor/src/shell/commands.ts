import type { Command } from "../commands/command";

export const shellCommands: Command[] = [];
