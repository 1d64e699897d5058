export function SnippetsButton() {
  return null;
}
