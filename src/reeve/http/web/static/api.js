// Talking to the server. The cookie holds half of the session's token, and this page the other half: its proof.

export const PROOF = "reeve-proof";
const PATIENCE_MS = 30_000;
const RECONNECT_MS = 2000;

class Failure extends Error {
  constructor({ kind, message }) {
    super(message);
    this.kind = kind;
  }
}

const UNREACHABLE = { kind: "unavailable", message: "The server cannot be reached." };

async function request(path, { headers, ...options }) {
  let response;
  try {
    const proof = localStorage.getItem(PROOF) ?? "";
    response = await fetch(path, { ...options, headers: { ...headers, "X-Reeve-Proof": proof } });
  } catch {
    throw new Failure(UNREACHABLE);
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => null); // a proxy's error is no JSON
  throw new Failure(body?.error?.kind ? body.error : UNREACHABLE);
}

async function ask(path, options = {}) {
  const response = await request(path, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
  return response.json().catch(() => Promise.reject(new Failure(UNREACHABLE)));
}

export function operate(name, parameters) {
  const headers = { "Content-Type": "application/json" };
  return ask(`v1/ops/${name}`, { method: "POST", headers, body: JSON.stringify(parameters) });
}

export const takePulse = () => ask("web/pulse");

export async function logIn(token) {
  const { proof } = await ask("web/login", { method: "POST", headers: { "X-Reeve-Link": token } });
  localStorage.setItem(PROOF, proof);
}

export async function logOut() {
  await ask("web/logout", { method: "POST" });
  localStorage.removeItem(PROOF);
}

/** Resolves after `ms`, or sooner if the tab is shown or hidden. */
export function pause(ms) {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, ms);
    document.addEventListener("visibilitychange", wake);
    function wake() {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", wake);
      resolve();
    }
  });
}

/**
 * Hands a thread's events after `after` to `receive`, a batch at a time, until `signal` aborts.
 * A browser has six connections for each server, so a hidden tab gives its own up.
 */
export async function follow(threadId, after, signal, receive) {
  while (!signal.aborted) {
    const connection = new AbortController();
    const close = () => connection.abort();
    for (const [source, type] of [[signal, "abort"], [document, "visibilitychange"]]) {
      source.addEventListener(type, close, { signal: connection.signal });
    }
    try {
      if (!document.hidden) {
        const response = await request(`v1/threads/${threadId}/events?after=${after}`, { signal: connection.signal });
        for await (const events of batches(response.body)) {
          after = events.findLast((event) => event.seq)?.seq ?? after;
          receive(events);
        }
        receive([{ type: "fell_behind" }]); // live text is not sent again
      }
    } catch (error) {
      if (error.kind !== "unavailable") throw error;
    } finally {
      close();
    }
    await pause(RECONNECT_MS);
  }
}

/** Server-sent events. `EventSource` would do, but it cannot send a header. */
async function* batches(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    yield lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
  }
}
