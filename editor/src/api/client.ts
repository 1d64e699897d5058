import createClient from "openapi-fetch";
import type { paths } from "./schema";

const KEY_ITEM = "wirework.key";

/** The key arrives in the fragment, which no server sees, and leaves the address at once. */
function takeKey(): string {
  const given = new URLSearchParams(location.hash.slice(1)).get("key");
  if (given) {
    localStorage.setItem(KEY_ITEM, given);
    history.replaceState(null, "", location.pathname + location.search);
  }
  return localStorage.getItem(KEY_ITEM) ?? "";
}

export const api = createClient<paths>();
api.use({
  onRequest: ({ request }) => {
    request.headers.set("authorization", `Bearer ${takeKey()}`);
    return request;
  },
  onError: ({ error }) =>
    error instanceof TypeError
      ? new ApiError("offline", "The editor's server does not answer. Start it again with: wirework edit")
      : undefined,
});

export class ApiError extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

/** The body of an answer, as in `await ok(api.GET(…))`. A refusal is thrown as an `ApiError`. */
export async function ok<T>(asked: Promise<{ data?: T; error?: unknown; response: Response }>): Promise<T> {
  const { data, error, response } = await asked;
  if (response.ok) return data as T;
  const detail = (error as { error?: { code: string; message: string } } | undefined)?.error;
  throw new ApiError(detail?.code ?? "internal-error", detail?.message ?? `The server answered ${response.status}.`);
}

export const hasCode = (error: unknown, code: string): boolean => error instanceof ApiError && error.code === code;

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
