import { messageOf } from "../api/client";

/** `what` begins the sentence of the error that is thrown. */
export function readJson(text: string, what: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${what} is not valid JSON: ${messageOf(error)}`);
  }
}
