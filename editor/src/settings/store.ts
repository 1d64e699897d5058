export function openSettings(): void {}
