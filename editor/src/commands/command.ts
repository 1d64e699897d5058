/** Every action of the editor is a named command, so that the command palette lists it and a key can run it. */
export interface Command {
  title: string;
  /** Such as "mod+shift+z", "f2" or "l". `mod` is Ctrl, or Command on a Mac. The first is the one shown. */
  keys: string[];
  /** Without it, the command is always available. */
  isAvailable?(): boolean;
  /** A failure is shown to the user. */
  run(): unknown;
}
