export function PastRunBanner() {
  return null;
}
