export function useNodeStatus(_id: string): string | undefined {
  return undefined;
}
export function hasRunShown(_id: string): boolean {
  return false;
}
export function RunBadge(_props: { id: string; isCompact: boolean }) {
  return null;
}
export function NodeLogs(_props: { id: string }) {
  return null;
}
