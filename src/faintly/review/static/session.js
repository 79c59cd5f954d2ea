// Talking to the server. `state` is its latest answer, and the pages draw only from that.
// They never change it: they send an action, and draw the answer.

import { $, Recent } from "./dom.js";
import { hint, notify, withdraw } from "./notices.js";

class Lost extends Error {}
export class Refusal extends Error {}

const [POLL_MS, PATIENCE_MS] = [700, 20_000];
const ACTION_NAMES = {
  mark: "mark", drop: "drop or restore", cutoff: "cutoff", rank: "re-ranking", accept: "grade",
  delete: "deletion", split: "split", join: "join", draw: "drawn track", axon: "change of an axon",
  soma: "soma end", cell_body: "cell body", choose_classes: "choice of classes",
};

export const state = { serial: 0, revision: 0, rows: new Map() };
const inputs = new Recent(12);
let [queue, drawn] = [Promise.resolve(), Promise.resolve()];
let [waiting, lost] = [0, false];
let page;

export const sessionKeys = [
  [["^z", "^y"], "Ctrl+Z, Ctrl+Shift+Z", "Undo, redo", (key, event) => turn(key === "^y" || event.shiftKey ? "redo" : "undo")],
  [["^s"], "Ctrl+S", "Update the run's files now", () => $("save").click()],
];

// `given.draw()` shows the state. Where the page has a list, `current()` is the key of the input
// on show and `visit(key)` shows another. `turn(verb)` may take an undo or a redo for itself.
export async function startSession(given) {
  page = given;
  for (const verb of ["undo", "redo"]) $(verb).onclick = () => turn(verb);
  $("save").onclick = () => act("Save", { action: "save" });
  addEventListener("beforeunload", (event) => waiting && event.preventDefault());
  addEventListener("unhandledrejection", (event) => (event.preventDefault(), complain(event.reason)));
  addEventListener("error", (event) => notify("script", `The page has a fault: ${event.message}`));
  for (;;) {
    const options = { signal: state.revision ? AbortSignal.timeout(PATIENCE_MS) : null };
    await get("state", known(), options).then(absorb).then(() => withdraw("state"), (error) => complain(error, "state"));
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

export function complain(error, topic = error.message) {
  if (error instanceof Refusal) notify(topic, error.message);
  else if (!(error instanceof Lost)) reportError(error);
}

// Return the body of an answer as a blob. A 403 comes from a later review on the same port.
export async function request(name, query = {}, options = {}) {
  const asked = new URLSearchParams({ ...query, ...(sessionStorage.blind && { blind: 1 }) });
  const response = await fetch(`api/${name}?${asked}`, options).catch(() => null);
  const body = await response?.blob().catch(() => null);
  if (!body || response.status === 403) {
    lost = true;
    showStatus();
    throw new Lost();
  }
  if (!response.ok) throw new Refusal(JSON.parse(await body.text()).error);
  return body;
}

export const get = async (...asked) => JSON.parse(await (await request(...asked)).text());

// What the server says of one input, as of the present revision.
export const details = (key) => inputs.obtain(key, () => get("details", { key }));

// After a lost connection everything is asked for again, as anything may have failed to come.
const known = () => ({ since: lost ? 0 : state.revision, key: page.current?.() ?? "" });

function absorb({ changes, ...status }) {
  // Answers can overtake each other.
  if (status.serial > state.serial) Object.assign(state, status);
  if (changes?.revision > state.revision || (lost && changes?.revision === state.revision)) {
    const { rows, keys, input, ...rest } = changes;
    for (const row of rows) state.rows.set(row.key, row);
    if (keys) state.rows = new Map(keys.map((key) => [key, state.rows.get(key)]));
    Object.assign(state, rest);
    inputs.clear();
    if (input) inputs.obtain(input.key, async () => input);
    lost = false;
    drawn = Promise.resolve().then(page.draw).catch(complain);
  }
  showStatus();
}

// Send one action after those before it, and return what it did, or null where it was refused.
// `what` names it to the user. `asked` may be a function, which is called when its turn comes.
export function act(what, asked) {
  waiting += 1;
  showStatus();
  const send = async () => {
    const body = JSON.stringify(await (asked instanceof Function ? asked() : asked));
    const { done, ...answer } = await get("actions", known(), { method: "POST", headers: { "Content-Type": "application/json" }, body });
    absorb(answer);
    withdraw(what);
    return done;
  };
  const fail = (error) => {
    notify(what, error instanceof Lost ? `${what} was not confirmed: the connection was lost.` : `${what} was refused. ${error.message}`);
    return null;
  };
  queue = queue.then(send).catch(fail);
  return queue.then(async (done) => {
    await drawn;
    waiting -= 1;
    showStatus();
    return done;
  });
}

async function turn(verb) {
  if (page.turn?.(verb)) return;
  const from = page.current?.();
  const done = await act(verb === "undo" ? "Undo" : "Redo", () => ({ action: verb, lines: state.lines }));
  if (!done?.action) return;
  hint(`${verb === "undo" ? "Undid" : "Redid"} the ${named(done.action)}.`);
  // Show where it happened, unless the user has moved on meanwhile.
  if (done.key && from === page.current?.()) page.visit?.(done.key);
}

const named = (action) => ACTION_NAMES[action];

function showStatus() {
  const settled = state.stale ? "Corrections saved; files follow shortly" : "Files up to date";
  const working = state.busy ? `${state.busy}…` : waiting ? "Saving…" : !state.revision ? "Opening…" : null;
  const text = lost ? "Not connected" : (working ?? (state.problem ? "Corrections saved; files not updated" : settled));
  Object.assign($("status"), { textContent: text, title: text });
  $("status").classList.toggle("problem", lost || Boolean(state.problem && !working));
  $("lost").hidden = !lost;
  Object.assign($("problem"), { textContent: state.problem ?? "", hidden: lost || !state.problem });
  $("save").classList.toggle("primary", Boolean(state.stale));
  $("run").textContent = state.run ?? "";
  $("report").hidden = state.blind !== false;
  for (const verb of ["undo", "redo"]) {
    Object.assign($(verb), { disabled: !state[verb], title: state[verb] ? `${verb} the ${named(state[verb])}` : "" });
  }
}
