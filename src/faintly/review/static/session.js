// Talking to the server: requests, corrections in order, undo, and the state of the run's files.

import { $, toast } from "./dom.js";

class Refusal extends Error {}

const POLL_MS = 500;
let queue = Promise.resolve();
let waiting = 0;
let pollTimer;
let listeners;
let wasStale = false;

export const sessionKeys = [
  [["^z", "^y"], "Ctrl+Z, Ctrl+Shift+Z", "Undo, redo",
    (key, event) => $(key === "^y" || event.shiftKey ? "redo" : "undo").click()],
  [["^s"], "Ctrl+S", "Update the run's files now", () => $("save").click()],
];

export async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Refusal("faintly review does not answer. Start it again; what was saved is kept.");
  });
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

export const get = async (path, options) => (await request(path, options)).json();

// Send one action after those before it. `asked` may be a function, called when its turn comes.
export function act(asked) {
  waiting += 1;
  const done = queue.then(async () => {
    const body = JSON.stringify(asked instanceof Function ? asked() : asked);
    const headers = { "Content-Type": "application/json" };
    poll();
    const outcome = await get("actions", { method: "POST", headers, body });
    if (outcome.action) await listeners.changed(outcome);
    return outcome;
  }).finally(() => (waiting -= 1));
  queue = done.then(show, () => {});
  return done;
}

// `changed` is called after each correction, and `written` once the files have caught up.
export async function startSession(given) {
  listeners = given;
  for (const action of ["undo", "redo", "save"]) $(action).onclick = () => act({ action });
  addEventListener("beforeunload", (event) => waiting && event.preventDefault());
  addEventListener("unhandledrejection", (event) => {
    if (!(event.reason instanceof Refusal)) return;
    event.preventDefault();
    toast(event.reason.message);
  });
  const [overview, status] = await Promise.all([get("overview"), get("status")]);
  $("run").textContent = overview.run;
  $("report").hidden = overview.blind;
  show(status);
  return overview;
}

function show(status) {
  const settled = status.stale ? "Corrections saved; files follow shortly" : "Files up to date";
  const text = status.busy ? `${status.busy}…` : (status.problem ?? settled);
  Object.assign($("status"), { textContent: text, title: text });
  $("status").classList.toggle("problem", Boolean(status.problem && !status.busy));
  $("save").classList.toggle("primary", status.stale);
  for (const verb of ["undo", "redo"]) {
    const [action] = status[verb];
    Object.assign($(verb), { disabled: !action, title: action ? `${verb}: ${action}` : "" });
  }
  if (wasStale && !status.stale) listeners.written();
  wasStale = status.stale;
  if (status.stale || status.busy || waiting) poll();
}

function poll() {
  clearTimeout(pollTimer);
  pollTimer = setTimeout(async () => {
    const before = queue;
    const status = await get("status");
    // An answer from before the latest action would undo that action's own.
    if (before === queue) show(status);
    else poll();
  }, POLL_MS);
}
