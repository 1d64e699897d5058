export function NodeMessages() {
  return null;
}
