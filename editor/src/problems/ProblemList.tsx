export function ProblemList() {
  return null;
}
export function ProblemCount() {
  return null;
}
